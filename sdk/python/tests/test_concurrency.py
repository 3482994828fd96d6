import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import support

from towline import AsyncSandbox, AsyncSession, Sandbox, Session

CALLERS = 8


def meeting(here, number):
    """A command that ends only once all the callers' commands have begun."""
    place = f"/tmp/{here}"
    return f"mkdir -p {place}/{number}; until [ $(ls {place} | wc -l) = {CALLERS} ]; do sleep 0.05; done; echo {number}"


def test_threads_overlap_and_get_their_own_results(sandbox, here):
    with ThreadPoolExecutor(CALLERS) as pool:
        outputs = list(pool.map(lambda number: sandbox.run(meeting(here, number)).stdout, range(CALLERS)))
    assert outputs == [f"{number}\n" for number in range(CALLERS)]


def test_tasks_overlap(way, arguments, here):
    async def main():
        async with getattr(AsyncSandbox, way)(*arguments()) as sandbox, sandbox.create_session() as shell:
            await shell.run("A=kept")
            results = await asyncio.gather(*(sandbox.run(meeting(here, number)) for number in range(CALLERS)))
            return [result.stdout for result in [*results, await shell.run("echo $A")]]

    assert asyncio.run(main()) == [*(f"{number}\n" for number in range(CALLERS)), "kept\n"]


def test_canceling_a_task_stops_its_command(sandbox):
    sleep = support.Sleep()

    async def main():
        task = asyncio.create_task(sandbox.aio.run(sleep.command, timeout=None))
        await asyncio.to_thread(sleep.wait_until_running)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    sleep.wait_until_gone()
    assert sandbox.run("echo alive").stdout == "alive\n"


INTERRUPTED = """
import os, signal, sys, towline
signal.signal(signal.SIGINT, signal.default_int_handler)
with towline.Sandbox.from_local(sys.argv[1]) as sandbox:
    try:
        sandbox.run(sys.argv[2], timeout=None)
    except KeyboardInterrupt:
        print(sandbox.run("echo alive").stdout, end="", flush=True)
        input()
"""


def test_ctrl_c_stops_the_command_and_not_the_sandbox(tmp_path):
    sleep = support.Sleep()
    command = [sys.executable, "-c", INTERRUPTED, tmp_path, sleep.command]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as program:
        sleep.wait_until_running()
        os.killpg(program.pid, signal.SIGINT)  # to the whole group, as a terminal does
        assert program.stdout.readline() == b"alive\n"
        sleep.wait_until_gone()
        program.communicate(b"\n")
    assert program.returncode == 0


@pytest.mark.parametrize(("blocking", "asynchronous"), [(Sandbox, AsyncSandbox), (Session, AsyncSession)])
def test_both_classes_offer_the_same(blocking, asynchronous):
    offered = [name for name in dir(asynchronous) if not name.startswith("_")]
    assert [name for name in offered if not getattr(blocking, name).__doc__] == []
