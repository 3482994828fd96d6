"""One request and its result: waiting, cancelling, and noticing a daemon that has gone.

Every operation is written once, as a coroutine that waits only in `wait`. Under
`finish` that blocks the thread instead of suspending, which gives the blocking
API with no event loop.
"""

import _thread
import asyncio
import concurrent.futures
import contextlib
import errno
import secrets
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from ._process import Child
from ._transport import Reply, Transport, close_quietly
from ._wire import AnyPath, Message, encode, encode_path, failure

T = TypeVar("T")

_CANCEL_WAIT = 5  # seconds for a canceled command to be gone, before the caller goes on regardless

# The operations in which a task selects commits. A daemon lists them in hello, unless it is
# too old to, and then it has just these.
_TASK_SELECTS_BEFORE_HELLO_SAID = ("changes.diff", "changes.undo")

_blocking = ContextVar("towline_blocking", default=False)


def finish(operation: Coroutine[Any, Any, T]) -> T:
    """Run an operation to its end on this thread."""
    token = _blocking.set(True)
    try:
        operation.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    finally:
        _blocking.reset(token)
    raise AssertionError("a blocking operation was suspended")


async def wait(seconds: float, *replies: Reply) -> bool:
    """Wait until one of the replies is there, and say whether that was in time."""
    if _blocking.get():
        # In slices, since Ctrl-C does not interrupt a lock on Windows.
        deadline = time.monotonic() + seconds
        left = seconds
        while left > 0:
            finished, _ = concurrent.futures.wait(replies, min(left, 1), concurrent.futures.FIRST_COMPLETED)
            if finished:
                break
            left = deadline - time.monotonic()
    else:
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrived.set)

        for reply in replies:
            reply.wakers.add(wake)
        timer = loop.call_later(seconds, arrived.set)
        try:
            if not any(reply.done() for reply in replies):
                await arrived.wait()
        finally:
            timer.cancel()
            for reply in replies:
                reply.wakers.discard(wake)
    return any(reply.done() for reply in replies)


async def leave(closing: Awaitable[None], exception: BaseException | None) -> None:
    """Close, without letting a failure to do so hide the exception that led to it."""
    try:
        await closing
    except OSError:
        if exception is None:
            raise


def _close_later(transport: Transport) -> None:
    # The collector may run on any thread and under any lock, the transport's and `threading`'s included.
    with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and closes it
        _thread.start_new_thread(close_quietly, (transport,))


class Link:
    """Owns a transport, and closes it when collected."""

    def __init__(self, transport: Transport, patience: float, task: str | None) -> None:
        self._transport, self._patience, self.task = transport, patience, task
        self._task_selects: frozenset[str] = frozenset()
        self.features: list[str] = []
        self.on_close: dict[str, Message] = {}
        """The request that ends each shell and process, which a daemon that goes on would keep."""
        self._dependents: list[Transport] = []
        self._finalizer = weakref.finalize(self, _close_later, transport)
        self._finalizer.atexit = False  # type: ignore[misc, unused-ignore]

    async def greet(self) -> Message:
        """Say hello, which must be the first request, and learn from the answer what depends on the daemon."""
        hello = await self.exchange({"type": "hello"})
        if not hello["ok"]:
            raise failure(hello)
        self._task_selects = frozenset(hello.get("task_selects", _TASK_SELECTS_BEFORE_HELLO_SAID))
        self.features = hello.get("features", [])
        return hello

    def has_child(self) -> bool:
        """Say whether the requests go to a process of this program's own, and not to a gateway."""
        return isinstance(self._transport, Child)

    def through(self, wrap: Callable[[Transport], Transport]) -> "Link":
        """Return a link over a transport that uses this one's, and closes with it."""
        transport = wrap(self._transport)
        self._dependents.append(transport)
        return Link(transport, self._patience, self.task)

    async def ask_gateway(self, route: str, /, **fields: Any) -> Message:
        if _blocking.get():
            return self._transport.ask_gateway(route, fields)
        return await asyncio.to_thread(self._transport.ask_gateway, route, fields)

    async def close(self) -> None:
        if _blocking.get():
            self._close()
        else:
            await asyncio.to_thread(self._close)

    def _close(self) -> None:
        try:
            with contextlib.suppress(ValueError):  # in a forked child, nothing is ours to close
                closing = [self.send(request) for request in self.on_close.copy().values()]
                concurrent.futures.wait(closing, _CANCEL_WAIT)
        finally:
            for transport in self._dependents:
                transport.close()
            self._transport.close()
            self._finalizer.detach()

    def send(self, request: Message) -> Reply:
        """Start a request, whose result nobody need wait for."""
        return self._submit(secrets.token_hex(12), request)

    def _submit(self, request_id: str, request: Message) -> Reply:
        # Where a task selects commits, the sandbox's label must not do so unasked.
        task = None if str(request.get("type")) in self._task_selects else self.task
        return self._transport.submit(request_id, encode({"task": task, **request, "id": request_id}))

    def cancel(self, request_id: str) -> None:
        self.send({"type": "cancel", "target": request_id})

    async def attend(self, *replies: Reply) -> None:
        """Wait for one of the replies, for as long as the other side is there."""
        # A request may rightly take days, or wait for the owner. Only silence to hello means trouble.
        while not await wait(self._patience / 2, *replies):
            probe = self.send({"type": "hello"})
            if not await wait(self._patience / 2, *replies, probe):
                message = f"the sandbox has not answered for {self._patience:g} seconds"
                raise TimeoutError(errno.ETIMEDOUT, f"{message}; the request may or may not have run")

    async def exchange(self, request: Message, meanwhile: Callable[[Reply], Awaitable[None]] | None = None) -> Message:
        """Return a request's result, ok or not. However the wait ends early, the request is canceled."""
        request_id, reply = secrets.token_hex(12), None
        try:
            reply = self._submit(request_id, request)
            if meanwhile:
                await meanwhile(reply)
            await self.attend(reply)
        except TimeoutError:
            self.cancel(request_id)
            raise
        except GeneratorExit:
            raise
        except BaseException as error:  # such as KeyboardInterrupt, CancelledError, or a listener's own
            if reply is None and isinstance(error, Exception):  # it could not be sent
                raise
            self.cancel(request_id)
            if reply and request.get("type") != "hello":
                await wait(_CANCEL_WAIT, reply)
            raise
        return reply.result()

    async def call(self, operation: str, /, path: AnyPath | None = None, **fields: Any) -> Message:
        """Return an operation's result, or raise its failure."""
        # An older daemon would ignore the charset, and an older gateway or binary would drop it.
        if fields.get("charset") and "charset" not in (await self.call("hello")).get("features", ()):
            raise ValueError("the daemon or gateway is too old for charset, so nothing was done; upgrade Towline")
        reply = await self.exchange({"type": operation, "path": None if path is None else encode_path(path), **fields})
        if not reply["ok"]:
            raise failure(reply, path)
        return reply
