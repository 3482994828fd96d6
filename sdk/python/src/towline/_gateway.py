"""The transport for a gateway: one HTTP request for each protocol request."""

import copy
import errno
import os
import secrets
import threading
import time
from urllib.parse import quote

from ._http import Client, Response
from ._transport import Transport
from ._wire import Message, encode, failure

_RELEASE_TIMEOUT = 20.0


class Api:
    """A gateway's routes, as one user. It renews a token if it has the admin key, and retries when asked to."""

    def __init__(
        self,
        base_url: str,
        user_id: str | None,
        token: str | None,
        ca_file: str | os.PathLike[str] | None,
        patience: float,
    ) -> None:
        self._admin_key = None if token else _credential(os.environ.get("TOWLINE_ADMIN_KEY", ""))
        if not token and not (self._admin_key and user_id):
            raise ValueError("pass token=, or pass user_id= and set TOWLINE_ADMIN_KEY")
        self._client = Client(base_url, ca_file)
        self._user_id, self._token, self.patience = user_id, _credential(token or ""), patience

    def twin(self) -> "Api":
        """Return one with connections of its own, which it can close."""
        twin = copy.copy(self)
        twin._client = self._client.twin()
        return twin

    def ask(self, route: str, body: bytes = b"", *, key: str | None = None) -> Message:
        """Return the answer of a route such as "GET sessions", or raise its failure."""
        return _accepted(self.send(route, body, self.patience, key))

    def send(self, route: str, body: bytes, timeout: float | None, key: str | None = None) -> Response:
        headers = {"Idempotency-Key": key} if key else {}
        deadline, renewed = time.monotonic() + (timeout or self.patience), False
        while True:
            if not self._token:
                self._token, renewed = self._new_token(timeout or self.patience), True
            response = self._client.send(route, body, {**headers, "Authorization": f"Bearer {self._token}"}, timeout)
            pause = max(int(response.retry_after), 1) if response.retry_after.isdecimal() else None
            if response.status == 401 and self._admin_key and not renewed:
                self._token, renewed = self._new_token(timeout or self.patience), True
            elif response.status in (429, 503) and pause and time.monotonic() + pause < deadline:
                time.sleep(pause)
                renewed = False
            else:
                return response

    def close(self) -> None:
        self._client.close()

    def _new_token(self, timeout: float) -> str:
        body, headers = encode({"user_id": self._user_id}), {"Authorization": f"Bearer {self._admin_key}"}
        return str(_accepted(self._client.send("POST auth/token", body, headers, timeout))["access_token"])


class Borrowed(Transport):
    """Uses a sandbox that outlives it. Each request in flight has a thread."""

    def __init__(self, api: Api, sandbox_id: str | None) -> None:
        super().__init__()
        self._api, self._release_timeout = api, min(api.patience, _RELEASE_TIMEOUT)
        self._running: set[str] = set()
        self.sandbox_id = sandbox_id
        self._opened()

    def ask_gateway(self, route: str, fields: Message) -> Message:
        if self._ended:
            kind, arguments = self._ended
            raise kind(*arguments)
        route = route.replace("{id}", quote(self.sandbox_id or "", safe=""))
        return self._api.ask(route, encode(fields) if fields else b"", key=secrets.token_hex(12))

    def _send(self, request_id: str, request: bytes) -> None:
        threading.Thread(target=self._serve, args=(request_id, request), name="towline request", daemon=True).start()

    def _serve(self, request_id: str, request: bytes) -> None:
        outcome: Message | Exception
        try:
            self._prepare()
            self._running.add(request_id)
            outcome = self._call(request, None)
        except Exception as error:
            outcome = error
        self._running.discard(request_id)
        self._settle(request_id, outcome)

    def _prepare(self) -> None:
        pass

    def _call(self, request: bytes, timeout: float | None) -> Message:
        response = self._api.send(f"POST sessions/{quote(self.sandbox_id or '', safe='')}/call", request, timeout)
        if response.status == 404:  # which must not read as a missing file
            raise ConnectionError(f"the gateway no longer has the sandbox {self.sandbox_id}")
        return _accepted(response)

    def _release(self) -> None:
        running = self._running.copy()
        self._api.close()
        # A request with an id runs on after a hang-up.
        for request_id in running:
            self._call(encode({"type": "cancel", "target": request_id}), self._release_timeout)

    def _disown(self) -> None:
        pass  # the sandbox does not depend on the connections


class Gateway(Borrowed):
    """Acquires a sandbox with the first request, and releases it at the end."""

    def __init__(self, api: Api, options: Message) -> None:
        self._options, self._attached = encode(options), bool(options.get("pairing"))
        self._acquiring = threading.Lock()
        super().__init__(api, None)

    def _prepare(self) -> None:
        with self._acquiring:
            if self.sandbox_id is None and not self._ended:
                # The key lets a repeated acquire return the same sandbox. A call has its id for that.
                session = self._api.ask("POST sandbox/acquire", self._options, key=secrets.token_hex(12))
                self.sandbox_id = session["sandbox_id"]
                if self._ended:  # closed meanwhile, perhaps too early to know the id
                    self._give_back()

    def _release(self) -> None:
        try:
            # Release only forgets an attached daemon, whose commands would run on.
            if self._attached:
                super()._release()
        finally:
            self._api.close()
            # At exit, an acquire under way has no other chance to be undone.
            if self._acquiring.acquire(timeout=self._release_timeout):
                self._acquiring.release()
            if self.sandbox_id is not None:
                self._give_back()

    def _give_back(self) -> None:
        body = encode({"sandbox_id": self.sandbox_id})
        response = self._api.send("POST sandbox/release", body, self._release_timeout)
        if response.status != 404:
            _accepted(response)


def _credential(text: str) -> str:
    # http.client would quote a bad header in its error.
    text = text.strip()
    if not text.isascii() or not text.isprintable():
        raise ValueError("the token or admin key holds a character that no HTTP header can carry")
    return text


def _accepted(response: Response) -> Message:
    if response.status == 200:
        return response.body
    refusal = {"message": f"the gateway answered HTTP {response.status}", **response.body}
    if response.status in (401, 403):
        raise PermissionError(errno.EACCES, refusal["message"])
    raise failure(refusal)
