"""Undo, review, the network, and what the daemon has to say."""

import errno
import os
import subprocess
from pathlib import Path

import pytest
import support

from towline import Sandbox


def test_undo(local: Sandbox, tmp_path: Path) -> None:
    first = local.write_file("a", "")
    for name in "bcd":
        local.run(["touch", name])
    assert local.undo().paths == ("d",)
    assert local.undo(first.commit).paths == ("a",)
    (tmp_path / "c").write_text("the owner's")
    with pytest.raises(OSError, match=rf"Errno {errno.ESTALE}\b"):
        local.undo()
    (tmp_path / "c").write_text("")
    local.undo(task=local.task)
    assert os.listdir(tmp_path) == []


def test_changes_wait_for_review_and_the_agent_hears_of_their_fate(tmp_path: Path) -> None:
    def discard() -> None:
        subprocess.run([os.environ["TOWLINE_BINARY"], "discard"], cwd=tmp_path, check=True)

    with pytest.raises(ValueError, match="read-only"):
        Sandbox.from_local(tmp_path, write=[])
    with Sandbox.from_local(tmp_path, review=True, write=["out"]) as sandbox:
        with pytest.raises(PermissionError):
            sandbox.write_file("other", "")
        [list_dir] = [tool for tool in sandbox.tools() if tool.__name__ == "list_dir"]
        for hear in [
            lambda: sandbox.run("true").notice,
            lambda: sandbox.list_files().notice,
            lambda: sandbox.grep("x").notice,
            list_dir,
        ]:
            assert (sandbox.write_file("out", "").state, os.listdir(tmp_path)) == ("pending", [])
            discard()
            assert "discarded" in hear()


def test_the_options_for_the_network(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    with support.mock_server(lambda *_: (200, {}, b"reached")) as url:
        port = int(url.rpartition(":")[2])
        post = f"from urllib.request import urlopen; print(urlopen('{url}', b'1').read())"
        with Sandbox.from_local(tmp_path, host_ports=[port], allow_hosts=["a.test", "b.test"]) as sandbox:
            assert sandbox.run_code(post).stdout == "b'reached'\n"
            assert {"a.test", "b.test"} <= set(sandbox.call("hello")["allowed_hosts"])
            with Sandbox.from_local(tmp_path):
                support.eventually(lambda: "also has --allow-host a.test" in caplog.text)
        with Sandbox.from_local(tmp_path) as sandbox:
            assert "--host-port" in sandbox.run_code(post).notice
    with Sandbox.from_local(tmp_path, net="host"), pytest.raises(ConnectionError, match="also has --net host"):
        Sandbox.from_local(tmp_path, net="none")
