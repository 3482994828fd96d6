"""Real daemons and gateways for the tests, and ways to watch processes."""

import contextlib
import http.server
import json
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[1]
PATIENCE = 120
ADMIN_KEY = secrets.token_hex(24)
# One grey pixel.
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b550000"
    "000a49444154789c636800000082008177cd72b60000000049454e44ae426082"
)


def missing(what):
    """Skip on a contributor's machine, and fail in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def processes(marker):
    """Return the ids of the processes whose command line holds the marker."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(marker) in path.read_bytes():
                found.append(int(path.parent.name))
    return found


class Sleep:
    """A long command that can be told from any other."""

    def __init__(self):
        self._seconds = f"900.{secrets.randbelow(10**12):012}"
        self.command = f"sleep {self._seconds}"

    def running(self):
        return processes(f"sleep\0{self._seconds}")

    def wait_until_running(self):
        eventually(self.running)

    def wait_until_gone(self):
        eventually(lambda: not self.running())


@contextlib.contextmanager
def server(*command, **env):
    """Run a server, whose first line of output becomes its `ready`."""
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, env={**os.environ, **env}) as process:
        drain = threading.Thread(target=process.stdout.read)
        try:
            process.ready = json.loads(process.stdout.readline())
            drain.start()
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)
            if drain.ident:
                drain.join()


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def keep_port(url):
    """Save a relay's port for its restart.

    The side that closes a connection first holds its port for a minute, in which
    the kernel gives it only to a listener that names it.
    """
    address = urllib.parse.urlsplit(url)
    with socket.create_connection((address.hostname, address.port), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        while connection.recv(4096):
            pass


def daemon(folder, *options):
    return server(os.environ["TOWLINE_BINARY"], "up", folder, *options)


def gateway(binary, state, *options):
    command = [binary, "--listen=127.0.0.1:0", f"--state-dir={state}", *options]
    return server(*command, TOWLINE_ADMIN_KEY=ADMIN_KEY, POOL_MAX_SIZE="0")


def api(url, route, token, body=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(f"{url}/api/v1/{route}", data, headers), timeout=PATIENCE) as response:
        return json.load(response)


def token_for(url, user_id, role="user"):
    return api(url, "auth/token", ADMIN_KEY, {"user_id": user_id, "role": role})["access_token"]


def sandboxes_of(url, user_id):
    return api(url, "sandbox/stats", token_for(url, user_id))["total"]


@contextlib.contextmanager
def mock_server(answer):
    """Serve POST on loopback. `answer(path, headers, body)` returns the status, the headers and the body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, headers, reply = answer(self.path, self.headers, body)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{mock.server_port}"
        finally:
            mock.shutdown()
