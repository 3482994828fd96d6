"""JSON over HTTP, with kept connections that another thread can cut."""

import contextlib
import copy
import http.client
import os
import socket
import ssl
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

from ._wire import MAX_MESSAGE, Message, decode

_MAX_IDLE = 8
_CONNECT_TIMEOUT = 15.0


class Response(NamedTuple):
    status: int
    body: Message
    retry_after: str


class Client:
    """Follows no redirect and uses no proxy, so a token goes only where it was meant to."""

    def __init__(self, base_url: str, ca_file: str | os.PathLike[str] | None) -> None:
        url = urlsplit(base_url)
        if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc or url.query:
            # The URL is left out, since it may hold a secret.
            raise ValueError("base_url must be like http://127.0.0.1:8080 or https://host/path, with no credentials")
        self.origin = f"{url.scheme}://{url.netloc}"
        self._host, self._port = url.hostname, url.port or (443 if url.scheme == "https" else 80)
        self._prefix = url.path.rstrip("/").removesuffix("/api/v1") + "/api/v1/"
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        if self._tls and ca_file:
            self._tls.load_verify_locations(ca_file)
        self._begin()

    def twin(self) -> "Client":
        """Return a client of the same server that has no connections yet."""
        twin = copy.copy(self)
        twin._begin()
        return twin

    def _begin(self) -> None:
        self._lock = threading.Lock()  # guards the three below
        self._idle: list[http.client.HTTPConnection] = []
        self._busy: set[socket.socket] = set()
        self._closed = False

    def send(self, route: str, body: bytes, headers: dict[str, str], timeout: float | None) -> Response:
        """Send a request that is safe to repeat. The route is such as "GET sessions"."""
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        try:
            if kept:
                # The server may have closed it since.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    return self._send(kept, route, body, headers, timeout)
            return self._send(self._connect(timeout), route, body, headers, timeout)
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(f"the gateway at {self.origin} cannot be reached: {error}") from error

    def _connect(self, timeout: float | None) -> http.client.HTTPConnection:
        timeout = min(timeout or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT)
        if self._tls:
            return http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
        return http.client.HTTPConnection(self._host, self._port, timeout=timeout)

    def _send(
        self,
        connection: http.client.HTTPConnection,
        route: str,
        body: bytes,
        headers: dict[str, str],
        timeout: float | None,
    ) -> Response:
        method, path = route.split(" ")
        sock, reusable = None, False
        try:
            if connection.sock is None:
                connection.connect()
            sock = connection.sock
            sock.settimeout(timeout)
            with self._lock:
                if timeout is None:
                    if self._closed:
                        raise ConnectionAbortedError("the sandbox is closed")
                    self._busy.add(sock)
            # A server that refuses a request may hang up before reading it, and its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, self._prefix + path, body, {"Content-Type": "application/json", **headers})
            with connection.getresponse() as response:
                text = response.read(MAX_MESSAGE + 1)
                reusable = response.isclosed() and not response.will_close
        finally:
            with self._lock:
                self._busy.discard(sock)
                if reusable and not self._closed and len(self._idle) < _MAX_IDLE:
                    self._idle.append(connection)
                else:
                    connection.close()
        if len(text) > MAX_MESSAGE:
            raise ConnectionAbortedError(f"the answer has more than {MAX_MESSAGE} bytes, which is the limit")
        try:
            return Response(response.status, decode(text), response.getheader("Retry-After", ""))
        except ValueError as error:
            answer = f"HTTP {response.status} with {text[:100]!r}"
            raise ConnectionAbortedError(f"the answer was {answer}, and not a gateway's: {error}") from None

    def close(self) -> None:
        """Cut the requests that have no timeout. Those with one still work, and keep no connection."""
        with self._lock:
            self._closed = True
            for sock in self._busy:
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)
            while self._idle:
                self._idle.pop().close()
