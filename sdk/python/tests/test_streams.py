"""Output as it comes, and commands in the background."""

import asyncio
from pathlib import Path

import pytest
import support

from towline import Sandbox


def test_output_comes_before_the_end(sandbox: Sandbox, here: Path) -> None:
    heard: list[str] = []
    errors: list[str] = []

    def listen(text: str) -> None:
        heard.append(text)
        sandbox.write_file(here, "")

    # The two halves of é come in different polls.
    script = f"printf 'a\\303'; until [ -e {here} ]; do sleep 0.01; done; printf '\\251'; echo bad >&2; exit 3"
    result = sandbox.run(script, on_stdout=listen, on_stderr=errors.append)
    assert (heard, errors, result.stdout, result.exit_code) == (["a", "é"], ["bad\n"], "aé", 3)


def test_a_stream_has_what_the_result_cuts(sandbox: Sandbox) -> None:
    heard: list[str] = []
    result = asyncio.run(sandbox.aio.run("seq 500000", on_stdout=heard.append))
    assert result.truncated
    assert "".join(heard).split() == [str(number) for number in range(1, 500001)]


def test_a_failing_listener_stops_the_command(sandbox: Sandbox) -> None:
    sleep = support.Sleep()

    def listen(text: str) -> None:
        sleep.wait_until_running()
        raise LookupError(text)

    with pytest.raises(LookupError, match="begun"):
        sandbox.run(f"echo begun; {sleep.command}", on_stdout=listen)
    sleep.wait_until_gone()
    with pytest.raises(OSError, match="absent"):
        sandbox.run("true", cwd="absent", on_stdout=listen)


def test_sessions_and_code_stream_too(local: Sandbox) -> None:
    heard: list[str] = []
    with local.create_session() as shell:
        shell.run("echo one", on_stdout=heard.append)
    local.run_code("\ufeffecho two\r\n", "bash", on_stdout=heard.append)
    assert "".join(heard) == "one\ntwo\n"


def test_a_background_process(sandbox: Sandbox, here: Path) -> None:
    process = sandbox.start(f"echo ready; cat > {here}; echo done >&2; exit 3")
    assert process.read(wait=support.PATIENCE).stdout == "ready\n"
    assert not process.wait(0.01).ended
    process.write(b"\xff", eof=True)
    last = process.wait()
    assert (last.stdout, last.stderr, last.ended, last.exit_code) == ("", "done\n", True, 3)
    assert sandbox.read_bytes(here) == b"\xff"
    assert process.stop().exit_code == 3


def test_leaving_the_block_stops_a_process(local: Sandbox, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("towline._background._GRACE", 0.05)
    sleep = support.Sleep()
    with local.start(f"trap '' TERM; {sleep.command}"):
        sleep.wait_until_running()
    sleep.wait_until_gone()
