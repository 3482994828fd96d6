"""What the two transports share: one life cycle, which leaves nothing behind."""

import atexit
import contextlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future

from ._wire import Message


class Reply(Future[Message]):
    """The result to come of the request with this id."""

    def __init__(self, id: str) -> None:
        super().__init__()
        self.id = id
        self.wakers: set[Callable[[], None]] = set()
        """Called when it is done. Unlike a callback, one can be taken back, as each poll of a long stream must."""
        self.add_done_callback(Reply._wake)  # type: ignore[arg-type]

    def _wake(self) -> None:
        for waker in self.wakers.copy():
            waker()


class Transport(ABC):
    """Carries encoded requests to a daemon. It is safe for concurrent use."""

    def __init__(self) -> None:
        self._closing = threading.Lock()
        self._inherited = False
        self._lock = threading.Lock()  # guards the two below
        self._waiting: dict[str, Reply] = {}
        self._ended: tuple[type[Exception], tuple[object, ...]] | None = None

    @abstractmethod
    def _send(self, request_id: str, request: bytes) -> None:
        """Start the request without blocking; its outcome goes to `_settle`."""

    @abstractmethod
    def _release(self) -> None:
        """Free everything, in bounded time. At exit no thread can be started."""

    @abstractmethod
    def _disown(self) -> None:
        """In a forked child, let go of what is the parent's."""

    def submit(self, request_id: str, request: bytes) -> Reply:
        """Start a request. If the transport ends, its future fails rather than waits."""
        if self._inherited:
            raise ValueError("the sandbox belongs to the process that opened it; open another after a fork")
        reply = Reply(request_id)
        with self._lock:
            if self._ended:
                kind, arguments = self._ended
                reply.set_exception(kind(*arguments))
                return reply
            self._waiting[request_id] = reply
        self._send(request_id, request)
        return reply

    def ask_gateway(self, route: str, fields: Message) -> Message:
        """Return the answer of one of a gateway's own routes, in which {id} is the sandbox's. It blocks."""
        raise ValueError("only a sandbox from a gateway has snapshots; on a folder, use undo")

    def close(self) -> None:
        """Stop what is running and free everything. A second call waits for the first."""
        if self._inherited:
            return
        with self._closing:
            if self in _open:
                self._end(ConnectionAbortedError("the sandbox is closed"))
                try:
                    self._release()
                finally:
                    _open.discard(self)

    def _opened(self) -> None:
        _open.add(self)

    def _settle(self, request_id: str, outcome: Message | Exception) -> None:
        with self._lock:
            reply = self._waiting.pop(request_id, None)
        if reply is None:
            return
        if isinstance(outcome, Exception):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)

    def _end(self, why: Exception) -> None:
        # Each caller gets its own exception: a shared one would gather all their tracebacks.
        with self._lock:
            if self._ended is None:
                self._ended = (type(why), why.args)
            kind, arguments = self._ended
            waiting = list(self._waiting)
        for request_id in waiting:
            self._settle(request_id, kind(*arguments))


_open: set[Transport] = set()


def close_quietly(transport: Transport) -> None:
    """Close where nobody could act on a failure. A gateway clears idle sandboxes by itself."""
    with contextlib.suppress(OSError):
        transport.close()


@atexit.register
def _close_all() -> None:
    for transport in list(_open):
        close_quietly(transport)


def _disown_all() -> None:
    while _open:
        transport = _open.pop()
        transport._inherited = True
        transport._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
