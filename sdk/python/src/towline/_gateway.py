"""The transport for a gateway: one HTTP request for each protocol request."""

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


class Gateway(Transport):
    """Acquires a sandbox with the first request. Each request in flight has a thread."""

    def __init__(
        self,
        base_url: str,
        user_id: str | None,
        token: str | None,
        options: Message,
        ca_file: str | os.PathLike[str] | None,
        patience: float,
    ) -> None:
        super().__init__()
        self._admin_key = None if token else _credential(os.environ.get("TOWLINE_ADMIN_KEY", ""))
        if not token and not (self._admin_key and user_id):
            raise ValueError("pass token=, or pass user_id= and set TOWLINE_ADMIN_KEY")
        self._client = Client(base_url, ca_file)
        self._user_id, self._token, self._patience = user_id, _credential(token or ""), patience
        self._options, self._attached = encode({**options, "user_id": user_id}), bool(options.get("pairing"))
        self._acquiring = threading.Lock()
        self._running: set[str] = set()
        self.sandbox_id: str | None = None
        self._opened()

    def _send(self, request_id: str, request: bytes) -> None:
        threading.Thread(target=self._serve, args=(request_id, request), name="towline request", daemon=True).start()

    def _serve(self, request_id: str, request: bytes) -> None:
        try:
            self._acquire()
            self._running.add(request_id)
            self._settle(request_id, self._call(request, None))
        except Exception as error:
            self._settle(request_id, error)
        finally:
            self._running.discard(request_id)

    def _acquire(self) -> None:
        with self._acquiring:
            if self.sandbox_id is None and not self._ended:
                response = self._post("sandbox/acquire", self._options, self._patience)
                self.sandbox_id = _accepted(response)["sandbox_id"]
                if self._ended:  # closed meanwhile, perhaps too early to know the id
                    self._give_back()

    def _call(self, request: bytes, timeout: float | None) -> Message:
        response = self._post(f"sessions/{quote(self.sandbox_id or '', safe='')}/call", request, timeout)
        if response.status == 404:  # which must not read as a missing file
            raise ConnectionError(f"the gateway no longer has the sandbox {self.sandbox_id}")
        return _accepted(response)

    def _post(self, route: str, body: bytes, timeout: float | None) -> Response:
        # The key lets a repeated acquire return the same sandbox. A call has its id for that.
        headers = {"Idempotency-Key": secrets.token_hex(12)} if route == "sandbox/acquire" else {}
        deadline, renewed = time.monotonic() + (timeout or self._patience), False
        while True:
            if not self._token:
                self._token, renewed = self._new_token(timeout or self._patience), True
            response = self._client.post(route, body, {**headers, "Authorization": f"Bearer {self._token}"}, timeout)
            pause = max(int(response.retry_after), 1) if response.retry_after.isdecimal() else None
            if response.status == 401 and self._admin_key and not renewed:
                self._token, renewed = self._new_token(timeout or self._patience), True
            elif response.status == 429 and pause and time.monotonic() + pause < deadline:
                time.sleep(pause)
                renewed = False
            else:
                return response

    def _new_token(self, timeout: float) -> str:
        body, headers = encode({"user_id": self._user_id}), {"Authorization": f"Bearer {self._admin_key}"}
        return str(_accepted(self._client.post("auth/token", body, headers, timeout))["access_token"])

    def _release(self) -> None:
        running = self._running.copy()
        self._client.close()
        # At exit, an acquire under way has no other chance to be undone.
        acquired = self._acquiring.acquire(timeout=min(self._patience, _RELEASE_TIMEOUT))
        if acquired:
            self._acquiring.release()
        if self.sandbox_id is None:
            return
        try:
            # Release only forgets an attached daemon, whose commands would run on.
            for request_id in running if self._attached else ():
                self._call(encode({"type": "cancel", "target": request_id}), min(self._patience, _RELEASE_TIMEOUT))
        finally:
            self._give_back()

    def _give_back(self) -> None:
        body = encode({"sandbox_id": self.sandbox_id})
        response = self._post("sandbox/release", body, min(self._patience, _RELEASE_TIMEOUT))
        if response.status != 404:
            _accepted(response)

    def _disown(self) -> None:
        pass  # the sandbox does not depend on the connections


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
