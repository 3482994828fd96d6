import gc
import os
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import support

from towline import Sandbox


def child_of(folder):
    [pid] = support.processes(f"--local={folder}\0")
    return pid


def traces_of(folder):
    mounts = [line for line in Path("/proc/mounts").read_text().splitlines() if os.environ["XDG_STATE_HOME"] in line]
    return support.processes(str(folder)) + mounts


def test_close_wakes_callers_and_stops_their_commands(way, arguments):
    sleep, in_shell = support.Sleep(), support.Sleep()
    with ThreadPoolExecutor() as pool, getattr(Sandbox, way)(*arguments()) as sandbox:
        sandbox.create_session().run(f"{in_shell.command} &")
        call = pool.submit(sandbox.run, sleep.command, timeout=None)
        sleep.wait_until_running()
        in_shell.wait_until_running()
        sandbox.close()
        with pytest.raises(ConnectionError, match="closed"):
            call.result()
    sleep.wait_until_gone()
    in_shell.wait_until_gone()
    with pytest.raises(ConnectionError, match="closed"):
        sandbox.run("true")


def test_sandboxes_on_one_folder_share_a_session_that_ends_with_the_last(tmp_path: Path) -> None:
    sleep = support.Sleep()
    with Sandbox.from_local(tmp_path) as first, Sandbox.from_local(tmp_path) as second:
        first.run("echo shared > /tmp/note")
        first.start(sleep.command)
        sleep.wait_until_running()
        first.close()
        sleep.wait_until_gone()
        assert second.run("cat /tmp/note").stdout == "shared\n"
    assert traces_of(tmp_path) == []


def test_close_leaves_nothing(tmp_path):
    threads, descriptors = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
    with Sandbox.from_local(tmp_path) as sandbox:
        sandbox.run("true")
        assert traces_of(tmp_path)
    assert traces_of(tmp_path) == []
    assert set(threading.enumerate()) <= threads
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_collection_closes_but_not_while_a_session_lives(tmp_path):
    shell = Sandbox.from_local(tmp_path).create_session()
    gc.collect()
    assert shell.run("echo alive").stdout == "alive\n"
    del shell
    gc.collect()
    support.eventually(lambda: not traces_of(tmp_path))


CARELESS = """
import os, sys, threading, towline
sandbox = getattr(towline.Sandbox, sys.argv[2])(os.environ["TARGET"])
threading.Thread(target=lambda: sandbox.run(sys.argv[1], timeout=None), daemon=True).start()
sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("constructor", ["from_local", "connect"])
def test_nothing_outlives_the_interpreter(tmp_path, pairing, constructor, killed):
    sleep, env = support.Sleep(), {**os.environ, "TARGET": pairing if constructor == "connect" else str(tmp_path)}
    command = [sys.executable, "-c", CARELESS, sleep.command, constructor]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as program:
        sleep.wait_until_running()
        if killed:
            program.kill()
    sleep.wait_until_gone()
    support.eventually(lambda: not traces_of(tmp_path))


FORKING = """
import os, sys, towline
with towline.Sandbox.from_local(sys.argv[1]) as sandbox:
    if os.fork() == 0:
        try:
            sandbox.run("true")
        except ValueError as error:
            sys.exit(print(error))
    os.wait()
    print(sandbox.run("echo alive").stdout, end="")
"""


def test_a_forked_child_neither_uses_nor_closes_the_sandbox(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", FORKING, tmp_path], text=True, timeout=support.PATIENCE)
    assert output.endswith("after a fork\nalive\n")


def test_a_dead_child_is_an_error(local, tmp_path):
    sleep = support.Sleep()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(local.run, sleep.command, timeout=None)
        sleep.wait_until_running()
        os.kill(child_of(tmp_path), signal.SIGKILL)
        for attempt in call.result, local.list_files:
            with pytest.raises(ConnectionError, match="killed by signal 9"):
                attempt()
    sleep.wait_until_gone()


def test_silence_is_an_error_but_a_long_command_is_not(tmp_path):
    with support.daemon(tmp_path) as daemon, Sandbox.connect(daemon.ready["pairing"]) as sandbox:
        sandbox.aio._link._patience = 0.2  # lowered only now, since connecting may be slow
        with support.frozen(daemon), pytest.raises(TimeoutError, match="has not answered"):
            sandbox.list_files()

        def outlasts_its_patience():
            sandbox.aio._link._patience *= 2
            try:
                return sandbox.run(f"sleep {sandbox.aio._link._patience * 1.5}").exit_code == 0
            except TimeoutError:  # the machine is too loaded for this patience
                return False

        assert any(outlasts_its_patience() for _ in range(6))


def test_a_failed_start_says_why(tmp_path, local, monkeypatch):
    with pytest.raises(FileNotFoundError):
        Sandbox.from_local(tmp_path / "absent")
    with pytest.raises(ConnectionError, match="agent-safe"):
        Sandbox.from_local(tmp_path, preset="nonsense", name="other")
    with pytest.raises(ConnectionError, match="looser"):
        Sandbox.from_local(tmp_path, preset="read-only")
    with pytest.raises(ValueError, match="TOWLINE_PAIRING"):
        Sandbox.connect()
    monkeypatch.setenv("TOWLINE_BINARY", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match="binary"):
        Sandbox.connect("anything")


def test_the_options_of_connect_reach_the_binary(pairing, tmp_path):
    with pytest.raises(ConnectionError, match="no plan"):
        Sandbox.connect(pairing, plan="gold")
    with pytest.raises(ConnectionError, match=r"absent\.pem"):
        Sandbox.connect(pairing, ca_file=tmp_path / "absent.pem")
    with pytest.raises(ConnectionError, match="signed out"):
        Sandbox.connect(pairing, token_command="echo signed out >&2; exit 1")


def test_connect_can_wait_for_the_daemon(tmp_path):
    with support.daemon(tmp_path) as daemon:
        pairing = daemon.ready["pairing"]
        support.keep_port(daemon.ready["url"])
    with pytest.raises(TimeoutError):
        Sandbox.connect(pairing, wait=True, patience=0.5)
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(Sandbox.connect, pairing, wait=True, plan="none")
        with support.daemon(tmp_path), opening.result() as sandbox:
            assert sandbox.list_files() == []


def test_the_pairing_is_never_shown(pairing, monkeypatch, tmp_path):
    monkeypatch.setenv("TOWLINE_PAIRING", pairing)
    monkeypatch.setenv("TOWLINE_LOCAL", str(tmp_path))
    secret = pairing[-24:-4]
    with Sandbox.connect() as sandbox:
        assert "paired" in repr(sandbox)
        assert secret not in repr([sandbox, vars(sandbox), vars(sandbox.aio)])
        assert support.processes(secret) == []
    with pytest.raises(ConnectionError, match="pairing") as caught:
        Sandbox.connect(pairing[:-4])
    assert secret not in "".join(traceback.format_exception(caught.value))
