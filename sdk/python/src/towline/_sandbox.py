"""The operations, for asyncio. `_blocking` derives the blocking classes from these."""

import errno
import functools
import os
import secrets
import stat
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, Literal, ParamSpec, TypeVar
from urllib.parse import quote

from . import _commands, _tools, _transfer
from ._background import AsyncProcess
from ._browser import AsyncBrowser
from ._commands import DEFAULT_TIMEOUT, Language
from ._gateway import Api, Gateway
from ._link import Link, finish, leave
from ._output import Listener
from ._process import Child
from ._results import (
    Changes,
    Entry,
    Found,
    Match,
    Result,
    Snapshot,
    ToolResult,
    changes_of,
    entry_of,
    match_of,
    snapshot_of,
)
from ._transport import Transport
from ._wire import AnyPath

P = ParamSpec("P")
R = TypeVar("R", bound=AbstractAsyncContextManager[Any, None])

PATIENCE = 120.0


class Opening(Generic[R]):
    """Something being opened: use it with `await` or with `async with`."""

    def __init__(self, steps: Coroutine[Any, Any, R]) -> None:
        self.steps = steps

    def __await__(self) -> Generator[Any, None, R]:
        return self.steps.__await__()

    async def __aenter__(self) -> R:
        self._opened = await self.steps
        return self._opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)


def _opens(function: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, Opening[R]]:
    @functools.wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> Opening[R]:
        return Opening(function(*args, **kwargs))

    return start


class AsyncSandbox:
    """A guarded workspace, for asyncio. Canceling a call stops its command.

    Paths are relative to the workspace, or under /workspace. Every constructor takes
    `task`, a label with which the owner reviews and undoes this sandbox's changes together (by default
    a new one), and `patience`, the seconds of silence from the other side after which a call fails.
    """

    def __init__(self, link: Link, name: str, sandbox_id: str | None = None) -> None:
        """Use `from_local`, `connect` or `create`."""
        self._link, self._name = link, name
        self.sandbox_id = sandbox_id
        """The gateway's id for the sandbox, if it came from one."""
        self.task = link.task
        """The label of its commits."""
        self.browser = AsyncBrowser(link)
        self._toolbox = _tools.Toolbox(link)

    @staticmethod
    @_opens
    async def from_local(
        folder: str | os.PathLike[str],
        *,
        preset: str | None = None,
        rules: Sequence[str] = (),
        write: Sequence[str] | None = None,
        review: bool | None = None,
        net: Literal["none", "host"] | None = None,
        allow_hosts: Sequence[str] = (),
        allow_registries: bool = False,
        host_ports: Sequence[int] = (),
        name: str | None = None,
        task: str | None = None,
        patience: float = PATIENCE,
    ) -> "AsyncSandbox":
        """Start a sandbox on a folder of this machine, which must run Linux, or join the one that runs there.

        `rules` follow the preset, each as "LEVEL:GLOB", and `write` names the only paths that may change.
        With `review`, changes wait for `towline apply`; the session remembers that. The network's options
        are those of `towline up`. A `name` gives a session of its own, which has just these settings.
        """
        if not stat.S_ISDIR(os.stat(folder).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(folder))
        if write is not None and not (write and all(write)):  # the binary would take that for no restriction
            raise ValueError('write must name paths; to let nothing change, use preset="read-only"')
        named: dict[str, Sequence[object]] = {
            "local": [os.path.abspath(folder)],
            "name": [name],
            "preset": [preset],
            "rule": _listed(rules),
            "write": _listed(write or ()),
            "commit": [{True: "review", False: "auto", None: None}[review]],
            "net": [net],
            "allow-host": _listed(allow_hosts),
            "allow-registries": ["true" if allow_registries else None],
            "host-port": host_ports,
        }
        options = [f"--{option}={value}" for option, values in named.items() for value in values if value is not None]
        return await _open(lambda: Child(options, {}), patience, task)

    @staticmethod
    @_opens
    async def connect(
        pairing: str | None = None,
        *,
        wait: bool = False,
        plan: str | None = None,
        token_command: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        task: str | None = None,
        patience: float = PATIENCE,
    ) -> "AsyncSandbox":
        """Reach a folder that its owner shares with `towline up`. The pairing defaults to TOWLINE_PAIRING.

        With `wait`, a daemon that is not online yet gets `patience` seconds to appear.
        The other options are those of `towline call`.
        """
        if pairing is None:
            pairing = os.environ.get("TOWLINE_PAIRING")
        if not pairing:
            raise ValueError("there is no pairing; pass the one that `towline up` prints, or set TOWLINE_PAIRING")
        named = {"PAIRING": pairing, "PLAN": plan, "TOKEN_COMMAND": token_command, "CA_FILE": ca_file}
        private = {f"TOWLINE_{option}": os.fspath(value) for option, value in named.items() if value}
        return await _open(lambda: Child(["--wait"] if wait else [], private), patience, task)

    @staticmethod
    @_opens
    async def create(
        base_url: str,
        user_id: str | None = None,
        *,
        token: str | None = None,
        preset: str | None = None,
        rules: Sequence[str] = (),
        codebase_id: str | None = None,
        snapshot_id: str | None = None,
        pairing: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        task: str | None = None,
        patience: float = PATIENCE,
    ) -> "AsyncSandbox":
        """Acquire a sandbox from a gateway. Closing releases it, which destroys a hosted one's files.

        Give a user's `token`, or else `user_id` with TOWLINE_ADMIN_KEY set. The sandbox is
        empty, or starts from an uploaded codebase or a snapshot, or is the daemon that `pairing` names.
        With an admin's `token` and a `user_id`, it is made for that user.
        """
        named = {"preset": preset, "rules": _listed(rules) or None, "codebase_id": codebase_id, "pairing": pairing}
        api = Api(base_url, user_id, token, ca_file, patience)
        options = {**named, "snapshot_id": snapshot_id, "user_id": user_id}
        return await _open(lambda: Gateway(api, options), patience, task)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
    ) -> Result:
        """Run a shell script, or a list of arguments as they are. A non-zero exit or a timeout raises nothing.

        `on_stdout` and `on_stderr` are plain functions that get all of the text as it comes. If one
        raises, the command is stopped.
        """
        setting = _commands.setting(cwd, env)
        return await _commands.run(self._link, command, timeout, stdin, [on_stdout, on_stderr], setting)

    run_command = run

    async def run_code(
        self,
        code: str,
        language: Language = "python",
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
    ) -> Result:
        """Run a program without saving it in the workspace. It can import the project's modules, and has no input."""
        script, setting = _commands.runner(language), _commands.setting(cwd, env)
        return await _commands.run(self._link, script, timeout, code, [on_stdout, on_stderr], setting)

    @_opens
    async def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        pty: bool = False,
    ) -> AsyncProcess:
        """Start a command that keeps running, such as a server, until it is stopped or the sandbox is closed."""
        script = _commands.script_of(command)
        reply = await self._link.call("proc.start", cmd=script, pty=pty, **_commands.setting(cwd, env))
        return AsyncProcess(self._link, reply["proc"], reply.get("notice", ""))

    @_opens
    async def create_session(
        self, *, cwd: AnyPath | None = None, env: Mapping[str, str] | None = None
    ) -> "AsyncSession":
        """Open a shell that keeps its directory, variables and functions between commands."""
        reply = await self._link.call("shell.open", **_commands.setting(cwd, env))
        self._link.on_close[reply["shell"]] = {"type": "shell.close", "shell": reply["shell"]}
        return AsyncSession(self._link, reply["shell"])

    async def read_file(self, path: AnyPath, *, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Return a file's text, with its line endings as they are."""
        return (await self.read_bytes(path)).decode(encoding, errors)

    async def read_bytes(self, path: AnyPath) -> bytes:
        """Return a file's content."""
        return await _transfer.read(self._link, path)

    async def write_file(
        self,
        path: AnyPath,
        content: str | bytes | bytearray | memoryview,
        *,
        encoding: str = "utf-8",
        mode: int | None = None,
    ) -> Changes:
        """Create or replace a file, and make its parents. It appears whole or not at all."""
        data = memoryview(content.encode(encoding) if isinstance(content, str) else content).cast("B")
        return changes_of(await _transfer.write(self._link, path, data, mode))

    async def edit_file(
        self, path: AnyPath, old: str, new: str, *, all: bool = False, charset: str | None = None
    ) -> Changes:
        """Replace `old`, which must occur exactly once unless `all` is set; otherwise raise ValueError.

        `charset` names an encoding such as "gbk". Without it, an edit that could mix two raises ValueError.
        """
        return changes_of(await self._link.call("fs.edit", path, old=old, new=new, all=all, charset=charset))

    async def list_files(self, path: AnyPath = ".", *, depth: int = 1, limit: int | None = None) -> Found[str]:
        """Return the names in a directory, down to `depth` levels."""
        entries = await self.list_entries(path, depth=depth, limit=limit)
        return Found((entry.name for entry in entries), entries.truncated, entries.notice)

    async def list_entries(self, path: AnyPath = ".", *, depth: int = 1, limit: int | None = None) -> Found[Entry]:
        """As `list_files`, with each one's type, size, time and access."""
        reply = await self._link.call("fs.list", path, depth=depth, limit=limit, news=True)
        return Found(map(entry_of, reply.get("entries", ())), reply.get("truncated", False), reply.get("notice", ""))

    async def grep(
        self,
        pattern: str,
        path: AnyPath = ".",
        *,
        glob: str | None = None,
        literal: bool = False,
        ignore_case: bool = False,
        context: int = 0,
        ignored: bool = False,
        limit: int | None = None,
        charset: str | None = None,
    ) -> Found[Match]:
        """Return the lines that match a regular expression (RE2). `ignored` includes what git ignores."""
        how = {"literal": literal, "ignore_case": ignore_case, "context": context, "ignored": ignored, "news": True}
        reply = await self._link.call("fs.grep", path, pattern=pattern, glob=glob, limit=limit, charset=charset, **how)
        return Found(map(match_of, reply.get("matches", ())), reply.get("truncated", False), reply.get("notice", ""))

    async def undo(self, commit: str | None = None, *, task: str | None = None) -> Changes:
        """Take back a commit, by default the latest, or all of a task's, as in `undo(task=sandbox.task)`.

        Rather than lose an edit made since, it raises OSError with ESTALE.
        """
        return changes_of(await self._link.call("changes.undo", commit=commit, task=task))

    async def take_snapshot(self, name: str = "") -> Snapshot:
        """Keep a hosted sandbox's files as they are now. `create(snapshot_id=…)` starts others from them."""
        return snapshot_of(await self._link.ask_gateway("POST sessions/{id}/snapshots", name=name))

    async def restore_snapshot(self, snapshot_id: str) -> None:
        """Replace the workspace and home with a snapshot's. It ends all commands and shells, and cannot be undone."""
        await self._link.ask_gateway("POST sessions/{id}/restore", snapshot_id=snapshot_id)

    async def list_snapshots(self, *, all: bool = False) -> list[Snapshot]:
        """Return this sandbox's snapshots, or with `all` those of any of the user's, the oldest first."""
        reply = await self._link.ask_gateway("GET snapshots" if all else "GET sessions/{id}/snapshots")
        return [snapshot_of(snapshot) for snapshot in reply["snapshots"]]

    async def delete_snapshot(self, snapshot_id: str) -> None:
        """Delete any of the user's snapshots. The sandboxes that started from it keep their files."""
        await self._link.ask_gateway(f"DELETE snapshots/{quote(snapshot_id, safe='')}")

    async def call(self, type: str, /, **fields: Any) -> dict[str, Any]:
        """Send any request of the protocol, as in `call("fs.remove", path="a")`, and return its result as it came."""
        return await self._link.call(type, **fields)

    def tools(
        self, *, budget: int = _tools.BUDGET, groups: Sequence[str] = (), max_wait: float | None = None
    ) -> list[_tools.Tool]:
        """Return coroutine functions for a model to call. Each answers with at most `budget` characters.

        `groups` picks among "core", "browser" and "desktop"; the default is those that work in this
        sandbox. This blocks while the child process or the gateway lists them, but never for the daemon.

        With `max_wait`, a call that takes more seconds goes on, and the model gets its output so far
        and a name for process_read.
        """
        return finish(self._toolbox.functions(groups, budget, max_wait))

    async def tool_instructions(self, *, max_wait: float | None = None) -> str:
        """Return text for the model's system prompt: how the tools work, and what this session allows."""
        return await self._toolbox.instructions(max_wait)

    async def tool_definitions(
        self, *, groups: Sequence[str] = (), form: Literal["strict", "gemini"] | None = None
    ) -> list[dict[str, Any]]:
        """Return each tool's `name`, `description`, `schema` and `read_only`, for a model's API and `call_tool`."""
        return await self._toolbox.describe(groups, form)

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any], *, budget: int = _tools.BUDGET, max_wait: float | None = None
    ) -> ToolResult:
        """Run a model's call of one of `tool_definitions`."""
        return await self._toolbox.use(name, arguments, budget, max_wait)

    async def close(self) -> None:
        """Stop the commands that are running, and free the sandbox. Closing again does nothing."""
        await self._link.close()

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        await leave(self.close(), exception)

    def __repr__(self) -> str:
        return f"<AsyncSandbox {self._name}>"


class AsyncSession:
    """A stateful shell, which runs one command at a time."""

    def __init__(self, link: Link, shell: str) -> None:
        """Use `create_session`."""
        self._link, self._shell = link, shell

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        stdin: str | bytes | None = None,
        on_stdout: Listener | None = None,
    ) -> Result:
        """Run a command where the last one left off. Once the shell has exited, raise FileNotFoundError."""
        return await _commands.run(self._link, command, timeout, stdin, [on_stdout, None], {"shell": self._shell})

    run_command = run

    async def close(self) -> None:
        """End the shell, unless it or its sandbox has ended already."""
        with suppress(FileNotFoundError, ConnectionAbortedError):
            await self._link.call("shell.close", shell=self._shell)
        self._link.on_close.pop(self._shell, None)

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        await leave(self.close(), exception)


def _listed(items: Sequence[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


async def _open(start: Callable[[], Transport], patience: float, task: str | None) -> AsyncSandbox:
    if not patience > 0:
        raise ValueError(f"the patience is {patience} and must be above zero")
    transport = start()
    link = Link(transport, patience, task or f"python-{secrets.token_hex(3)}")
    try:
        hello = await link.greet()
    except BaseException as error:
        await leave(link.close(), error)
        raise
    sandbox_id = transport.sandbox_id if isinstance(transport, Gateway) else None
    return AsyncSandbox(link, sandbox_id or repr(hello["folder"]), sandbox_id)
