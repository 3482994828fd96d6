"""The transport for a local folder or a pairing: `towline call` as a child process."""

import contextlib
import io
import logging
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import cast

from . import _binary
from ._transport import Reply, Transport
from ._wire import Message, decode, encode

_PARALLEL = 4096  # the most that `towline call` takes; the daemon has limits of its own
_GRACE = 10  # seconds for the child to stop, before it is killed


class Child(Transport):
    """Three threads serve the child's pipes, so that no caller ever blocks on one."""

    def __init__(self, options: Sequence[str], private: Mapping[str, str], binary: str | None = None) -> None:
        """Start the child. What is in `private` goes in its environment, which other users cannot read."""
        super().__init__()
        # Every option has a variable, and a stray one could swap the folder, the pairing or the rules.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOWLINE_")}
        self._child = subprocess.Popen(
            # If this process is killed, the end of its input is all that the child sees.
            [binary or _binary.find(), "call", "--unordered", "--cancel-on-eof", f"--parallel={_PARALLEL}", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Unbuffered pipes have no lock that a fork or the interpreter's exit could find held.
            bufsize=0,
            env={**inherited, **private},
            # Ctrl-C is for the caller: it cancels a command, and the sandbox lives on.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._stdin, self._stdout, self._stderr = (
            cast(io.FileIO, pipe) for pipe in (self._child.stdin, self._child.stdout, self._child.stderr)
        )
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._last_words: deque[str] = deque(maxlen=10)
        self._listener = threading.Thread(target=self._read_errors, name="towline errors", daemon=True)
        self._threads = [
            self._listener,
            threading.Thread(target=self._write_requests, name="towline requests", daemon=True),
            threading.Thread(target=self._read_results, name="towline results", daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        self._opened()

    def _send(self, request_id: str, request: bytes) -> None:
        self._outbox.put(request + b"\n")

    def _write_requests(self) -> None:
        # A broken pipe means that the child is gone, which the reader reports.
        with contextlib.suppress(OSError), self._stdin:
            for line in iter(self._outbox.get, None):
                rest = memoryview(line)
                while rest:
                    rest = rest[self._stdin.write(rest) :]

    def _read_errors(self) -> None:
        with io.BufferedReader(self._stderr) as lines:
            for line in lines:
                text = line.decode(errors="replace").strip().removeprefix("towline: ")
                self._last_words.append(text)
                # Such as that the session which was joined allows more than the config file does.
                if text.startswith("warning: "):
                    logging.getLogger("towline").warning("%s", text.removeprefix("warning: "))

    def _receive(self, message: Message) -> None:
        self._settle(message["id"], message)

    def _read_results(self) -> None:
        with io.BufferedReader(self._stdout, 1 << 16) as lines:
            try:
                for line in lines:
                    self._receive(decode(line))
            except (ValueError, LookupError, TypeError) as error:
                self._last_words.append(f"its output was not a result: {error}")
                self._stop()
        # Its output ends just before it does, and a signal now would hide its own exit code.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_GRACE)
        self._stop()
        self._listener.join(_GRACE)
        code = self._child.returncode
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        last_words = "\n".join(self._last_words)
        self._end(ConnectionError(f"towline {how}: {last_words}" if last_words else f"towline {how}"))

    def _stop(self) -> None:
        self._outbox.put(None)
        # A child that is still connecting reads no input. On Windows, terminate would be a kill.
        if sys.platform != "win32":
            self._child.terminate()
        try:
            self._child.wait(_GRACE)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def _release(self) -> None:
        self._stop()
        for thread in self._threads:
            thread.join(_GRACE)

    def _disown(self) -> None:
        # A copy of the pipe would keep the child alive after the parent's death.
        self._stdin.close()
        self._child.returncode = 0


class Interpreter(Child):
    """Runs the tools in this package's own binary, for a gateway or binary that is too old to have them.

    The child prints the requests that a tool needs, and they go on over the older transport.
    """

    def __init__(self, older: Transport) -> None:
        self._older = older
        super().__init__(["--upstream"], {}, _binary.own())

    def _receive(self, message: Message) -> None:
        if message["type"] == "result":
            super()._receive(message)
            return
        # Without the child's scope, the older transport can cancel it like any of its own.
        reply = self._older.submit(message["id"], encode({**message, "scope": None}))
        reply.add_done_callback(lambda _: self._answer(reply))

    def _answer(self, reply: Reply) -> None:
        try:
            result = encode(reply.result())
        except (OSError, ValueError) as error:
            failed = {"type": "result", "id": reply.id, "ok": False, "error": "unavailable", "message": str(error)}
            result = encode(failed)
        self._send(reply.id, result)
