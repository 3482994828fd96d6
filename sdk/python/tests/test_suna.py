import asyncio
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
import support

from towline.suna import LocalSandboxAPI, LocalSandboxManager


def test_the_life_of_a_project(gateway_url: str, caplog: pytest.LogCaptureFixture) -> None:
    asyncio.run(live(gateway_url))
    assert "does not use resolution" in caplog.text
    assert support.sandboxes_of(gateway_url, "life") == 0


async def live(url: str) -> None:
    manager, other_worker = LocalSandboxManager(url, "life"), LocalSandboxManager(url, "life")
    api = LocalSandboxAPI(other_worker)
    config = {"resolution": "1024x768x24", "preset": "full-access"}
    made = await asyncio.gather(manager.create_sandbox("p/1 é", config), other_worker.create_sandbox("p/1 é", config))
    info = await manager.get_sandbox("p/1 é")
    assert made == [info["id"], info["id"]]
    assert (info["name"], info["status"], info["ports"]) == ("suna-sandbox-p/1 é", "running", {})
    assert re.match(r"\d{4}-\d\d-\d\dT", info["created"])

    await api.upload_file("p/1 é", "/workspace/sub/a b", b"\xff\0")
    await api.upload_file("p/1 é", ".env", b"")
    command = "echo one; echo two >&2; chmod 640 sub/*; echo three; exit 3"
    assert await api.execute_command("p/1 é", command) == {
        "exit_code": 3,
        "output": "one\ntwo\nthree\n",
        "command": command,
    }
    assert "syntax error" in (await api.execute_command("p/1 é", ")"))["output"]
    listing = await api.list_files("p/1 é")
    assert [(file["name"], file["is_directory"]) for file in listing] == [(".env", False), ("sub", True)]
    [file] = await api.list_files("p/1 é", "/sub/")
    assert datetime.fromisoformat(file.pop("modified")).tzinfo
    assert file == {"name": "a b", "permissions": "-rw-r-----", "size": 2, "is_directory": False}
    with pytest.raises(FileNotFoundError):
        await api.download_file("p/1 é", "absent")
    with pytest.raises(PermissionError):
        await api.download_file("p/1 é", "../outside")

    # A server outlives the call that started it, but not a stop.
    sleep = support.Sleep()
    await api.execute_command("p/1 é", f"nohup {sleep.command} >/dev/null &")
    sleep.wait_until_running()
    await manager.stop_sandbox("p/1 é")
    sleep.wait_until_gone()
    assert (await manager.get_sandbox("p/1 é"))["status"] == "stopped"
    with pytest.raises(OSError, match="paused"):
        await api.execute_command("p/1 é", "true")
    await manager.start_sandbox("p/1 é")
    assert await api.download_file("p/1 é", "/sub/a b") == b"\xff\0"

    await manager.delete_sandbox("p/1 é")
    await manager.delete_sandbox("p/1 é")
    with pytest.raises(ValueError, match="not found"):
        await api.list_files("p/1 é")
    await manager.create_sandbox("p/1 é", {})
    assert await api.list_files("p/1 é") == []
    await manager.delete_sandbox("p/1 é")


def test_the_manual_brings_a_workspace_over(gateway_url: str, tmp_path: Path) -> None:
    manual = (support.PROJECT.parents[1] / "docs/python.md").read_text().partition("### Bring a workspace over")[2]
    recipe = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)[0]
    (tmp_path / "old").mkdir()
    (tmp_path / "old/run.sh").write_text("echo moved")
    (tmp_path / "old/run.sh").chmod(0o755)
    subprocess.run(["tar", "czf", "workspace.tgz", "-C", "old", "."], cwd=tmp_path, check=True)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "GATEWAY": gateway_url, "PROJECT": "moved", "no_proxy": "127.0.0.1"}
    subprocess.run(["bash", "-e", "-c", recipe], cwd=tmp_path, env=env, check=True)

    manager = LocalSandboxManager(gateway_url)
    assert asyncio.run(LocalSandboxAPI(manager).execute_command("moved", "./run.sh"))["output"] == "moved\n"
    assert support.api(gateway_url, "codebases", support.token_for(gateway_url, "suna"))["codebases"] == []
    asyncio.run(manager.delete_sandbox("moved"))
