import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import support

from towline import Sandbox


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    out = tmp_path_factory.mktemp("wheel")
    command = [os.environ.get("HATCHLING", "hatchling"), "build", "--target=wheel", f"--directory={out}"]
    subprocess.run(command, cwd=support.PROJECT, env={**os.environ, "VERSION": "v1.2.3-4-gabc"}, check=True)
    [built] = out.iterdir()
    return built


@pytest.fixture(scope="session")
def venv(wheel, tmp_path_factory):
    """A fresh virtual environment outside the checkout, with only the wheel installed."""
    path = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", path], check=True)
    subprocess.run([path / "bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-index", wheel], check=True)
    return path


@pytest.fixture(scope="session", autouse=True)
def environment(venv):
    """Run the package's source with the wheel's binary, away from the user's own state."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        for name in [
            name for name in os.environ if name.startswith(("TOWLINE_", "SUPABASE_", "LANGCHAIN", "LANGSMITH"))
        ]:
            patch.delenv(name)
        patch.setenv("TOWLINE_BINARY", str(next(venv.glob("lib/*/site-packages/towline/bin/towline"))))
        patch.setenv("TOWLINE_ADMIN_KEY", support.ADMIN_KEY)
        patch.setenv("XDG_STATE_HOME", f"{home}/state")
        patch.setenv("XDG_CONFIG_HOME", f"{home}/config")
        patch.setenv("PYTHONPATH", str(support.PROJECT / "src"))
        yield


@pytest.fixture(scope="session")
def gateway_binary(tmp_path_factory):
    binary = tmp_path_factory.mktemp("gateway") / "towline-gateway"
    command = ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/towline-gateway"]
    subprocess.run(command, cwd=support.PROJECT.parents[1], env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    return binary


@pytest.fixture(scope="session")
def gateway_url(gateway_binary, tmp_path_factory):
    with support.gateway(gateway_binary, tmp_path_factory.mktemp("state")) as gateway:
        yield gateway.ready["url"]


@pytest.fixture(scope="session")
def pairing(tmp_path_factory):
    with support.daemon(tmp_path_factory.mktemp("paired")) as daemon:
        yield daemon.ready["pairing"]


@pytest.fixture(scope="session", params=["from_local", "connect", "create"])
def way(request):
    return request.param


@pytest.fixture(scope="session")
def arguments(way, request, tmp_path_factory):
    """Returns arguments for the constructor that `way` names."""
    if way == "from_local":
        return lambda: [str(tmp_path_factory.mktemp("local"))]
    if way == "connect":
        pairing = request.getfixturevalue("pairing")
        return lambda: [pairing]
    url = request.getfixturevalue("gateway_url")
    return lambda: [url, secrets.token_hex(4)]


@pytest.fixture(scope="session")
def sandbox(way, arguments):
    """One sandbox of each kind, shared by the tests."""
    with getattr(Sandbox, way)(*arguments()) as shared:
        yield shared


@pytest.fixture
def here():
    """A directory of the test's own within a shared sandbox."""
    return Path(secrets.token_hex(6))


@pytest.fixture
def local(tmp_path):
    """A sandbox on tmp_path, for a test that also looks from the owner's side."""
    with Sandbox.from_local(tmp_path) as fresh:
        yield fresh
