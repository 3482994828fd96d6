"""A sandbox for each project of a Suna-style backend, kept by a Towline gateway.

    manager = LocalSandboxManager("http://127.0.0.1:8080")
    await manager.create_sandbox(project_id, {})
    result = await LocalSandboxAPI(manager).execute_command(project_id, "ls")

The gateway holds all the state, so several workers may share it, and any of them may restart.
A project that has no sandbox is a ValueError. Other failures are as in `towline`.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import stat
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

from ._gateway import Api, Borrowed
from ._link import Link
from ._sandbox import PATIENCE, AsyncSandbox
from ._wire import Message, encode

__all__ = ["LocalSandboxAPI", "LocalSandboxManager"]

_CONFIG = ("preset", "rules", "codebase_id")
_KINDS = {"file": stat.S_IFREG, "dir": stat.S_IFDIR, "symlink": stat.S_IFLNK}


class LocalSandboxManager:
    """Makes, finds, stops and deletes projects' sandboxes, which all belong to one user of the gateway."""

    def __init__(
        self,
        base_url: str = "http://127.0.0.1:8080",
        user_id: str = "suna",
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        """Give the user's `token`, or else set TOWLINE_ADMIN_KEY."""
        self._api, self._user_id = Api(base_url, user_id, token, ca_file, PATIENCE), user_id
        weakref.finalize(self, self._api.close)

    async def create_sandbox(self, project_id: str, config: Mapping[str, Any] | None = None) -> str:
        """Start the project's sandbox and return its id. A repeat returns the same one.

        `config` may have the gateway's `preset`, `rules` and `codebase_id`. The rest, such as the
        image, variables and limits, is the gateway's to set, so other keys are logged and left out.
        """
        config = config or {}
        if unused := sorted(set(config) - set(_CONFIG)):
            logging.getLogger("towline").warning("create_sandbox does not use %s", ", ".join(unused))
        name = _name(project_id)
        body = {"name": name, "user_id": self._user_id, **{key: config.get(key) for key in _CONFIG}}
        # With the key, two workers that ask at once get one sandbox.
        key = hashlib.sha256(f"{self._user_id}\0{name}".encode()).hexdigest()
        session = await asyncio.to_thread(self._api.ask, "POST sandbox/acquire", encode(body), key=key)
        return str(session["id"])

    async def get_sandbox(self, project_id: str) -> dict[str, Any]:
        """Return `id`, `name`, `status` ("running" or "stopped"), `created`, and `ports`.

        That is empty, since a gateway publishes no port.
        """
        session = await self._find(project_id)
        return {
            "id": session["id"],
            "name": session["name"],
            # An idle one wakes at its next request.
            "status": "stopped" if session["state"] == "paused" else "running",
            "ports": {},
            "created": session["created_at"],
        }

    async def start_sandbox(self, project_id: str) -> None:
        """Start a sandbox that was stopped."""
        await self._change(project_id, "POST sessions/{id}/resume")

    async def stop_sandbox(self, project_id: str) -> None:
        """End its processes and keep its files. Until it is started, using it raises OSError."""
        await self._change(project_id, "POST sessions/{id}/pause")

    async def delete_sandbox(self, project_id: str) -> None:
        """Destroy it with its files, if there is one."""
        with contextlib.suppress(_NoSandbox, FileNotFoundError):
            await self._change(project_id, "DELETE sessions/{id}")

    @contextlib.asynccontextmanager
    async def sandbox(self, project_id: str) -> AsyncIterator[AsyncSandbox]:
        """Lend the project's sandbox, for its tools and browser. The block's end stops only what it started."""
        sandbox_id = (await self._find(project_id))["id"]
        link = Link(Borrowed(self._api.twin(), sandbox_id), PATIENCE, None)
        async with AsyncSandbox(link, sandbox_id, sandbox_id) as sandbox:
            await link.greet()
            yield sandbox

    async def _change(self, project_id: str, route: str) -> None:
        await asyncio.to_thread(self._api.ask, route.format(**await self._find(project_id)))

    async def _find(self, project_id: str) -> Message:
        listing = await asyncio.to_thread(self._api.ask, "GET sessions")
        for session in listing["sessions"]:
            if (session["name"], session["user_id"]) == (_name(project_id), self._user_id):
                return dict(session)
        raise _NoSandbox(f"the sandbox of project {project_id!r} was not found; create_sandbox makes one")


class LocalSandboxAPI:
    """Commands and files. "/a", "a" and "/workspace/a" all name one file of the workspace."""

    def __init__(self, manager: LocalSandboxManager) -> None:
        self.manager = manager

    async def execute_command(self, project_id: str, command: str, *, timeout: float | None = None) -> dict[str, Any]:
        """Run a bash script. Return `exit_code`, `output` (both streams, in order, then any notice) and `command`."""
        async with self.manager.sandbox(project_id) as sandbox:
            result = await sandbox.run(f"exec 2>&1; {command}", timeout=timeout)
        # The shell reports a syntax error in the first line before it redirects anything.
        output = result.stdout + result.stderr + (f"\n[Notice: {result.notice}]\n" if result.notice else "")
        return {"exit_code": result.exit_code, "output": output, "command": command}

    async def upload_file(self, project_id: str, file_path: str, content: bytes) -> None:
        """Create or replace a file, and make its parents."""
        async with self.manager.sandbox(project_id) as sandbox:
            await sandbox.write_file(_relative(file_path), content)

    async def download_file(self, project_id: str, file_path: str) -> bytes:
        """Return a file's content."""
        async with self.manager.sandbox(project_id) as sandbox:
            return await sandbox.read_bytes(_relative(file_path))

    async def list_files(self, project_id: str, directory: str = "/") -> list[dict[str, Any]]:
        """Return `name`, `permissions` (as ls shows them), `size`, `modified` (ISO 8601) and `is_directory` of each."""
        async with self.manager.sandbox(project_id) as sandbox:
            entries = await sandbox.list_entries(_relative(directory), limit=100_000)
        return [
            {
                "name": entry.name,
                "permissions": stat.filemode(_KINDS.get(entry.type, 0) | entry.mode),
                "size": entry.size,
                "modified": entry.mtime.isoformat(),
                "is_directory": entry.type == "dir",
            }
            for entry in entries
        ]


class _NoSandbox(ValueError):
    pass


def _name(project_id: str) -> str:
    return f"suna-sandbox-{project_id}"


def _relative(path: str) -> str:
    return f"{path}/".removeprefix("/workspace/").strip("/") or "."
