"""Commands that keep running."""

import dataclasses
import time
from contextlib import suppress

from ._link import Link, leave
from ._output import MAX_WAIT, Follower
from ._results import Output, changes_of
from ._wire import encode_bytes

_KEPT = 1 << 20  # characters of each stream that `wait` returns
_GRACE = 5  # seconds between TERM and KILL


class AsyncProcess:
    """A background command. Its output is for one reader at a time."""

    def __init__(self, link: Link, id: str, notice: str = "") -> None:
        """Use `start`."""
        self._link, self._follower, self._notice = link, Follower(), notice
        self.id = id
        """The daemon's name for it, which the tools process_read and process_stop take."""
        link.on_close[id] = {"type": "proc.signal", "proc": id, "signal": "KILL"}

    async def read(self, wait: float = 0) -> Output:
        """Return the output that is new, waiting up to `wait` seconds (300 at most) for some."""
        reply = await self._link.call("proc.read", proc=self.id, cursor=self._follower.cursor, wait=wait, news=True)
        stdout, stderr = self._follower.take(reply)
        reply["notice"], self._notice = _joined(self._notice, reply.get("notice", "")), ""
        if self._follower.ended:
            self._link.on_close.pop(self.id, None)
        truncated = reply.get("truncated", False)
        return Output(stdout, stderr, self._follower.ended, reply.get("exit_code"), truncated, changes_of(reply))

    async def wait(self, timeout: float | None = None) -> Output:
        """Wait for the end, and return the last 1 MiB of each stream that is unread. A timeout leaves it running."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        output = await self.read()
        while not output.ended and (left := deadline - time.monotonic()) > 0:
            output = _extended(output, await self.read(min(left, MAX_WAIT)))
        return output

    async def write(self, data: str | bytes = "", *, eof: bool = False) -> None:
        """Send input, and with `eof` close it."""
        content = encode_bytes(data.encode() if isinstance(data, str) else data)
        await self._link.call("proc.write", proc=self.id, eof=eof, **content)

    async def signal(self, name: str = "TERM") -> None:
        """Send a signal, such as "INT" or "KILL"."""
        await self._link.call("proc.signal", proc=self.id, signal=name)

    async def stop(self) -> Output:
        """End it with TERM, or five seconds later with KILL, and return what `wait` does."""
        with suppress(FileNotFoundError):  # it has ended
            await self.signal()
        output = await self.wait(_GRACE)
        if output.ended:
            return output
        with suppress(FileNotFoundError):
            await self.signal("KILL")
        return _extended(output, await self.wait())

    async def _close(self) -> None:
        with suppress(FileNotFoundError, ConnectionAbortedError):  # it or its sandbox is gone
            if not self._follower.ended:
                await self.stop()

    async def __aenter__(self) -> "AsyncProcess":
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        await leave(self._close(), exception)


def _joined(*notices: str) -> str:
    return " ".join(filter(None, notices))


def _extended(earlier: Output, later: Output) -> Output:
    stdout, stderr = earlier.stdout + later.stdout, earlier.stderr + later.stderr
    return dataclasses.replace(
        later,
        stdout=stdout[-_KEPT:],
        stderr=stderr[-_KEPT:],
        truncated=earlier.truncated or later.truncated or max(len(stdout), len(stderr)) > _KEPT,
        changes=dataclasses.replace(later.changes, notice=_joined(earlier.notice, later.notice)),
    )
