"""The operations, for asyncio. `_blocking` derives the blocking classes from these."""

import errno
import functools
import os
import secrets
import stat
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, ParamSpec, TypeVar

from . import _commands, _tools, _transfer
from ._commands import DEFAULT_TIMEOUT, Language
from ._gateway import Gateway
from ._link import Link
from ._process import Process
from ._results import Changes, Entry, Found, Match, Result, changes_of, entry_of, match_of
from ._transport import Transport
from ._wire import AnyPath

P = ParamSpec("P")
R = TypeVar("R", bound=AbstractAsyncContextManager[Any, None])

_PATIENCE = 120.0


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

    @staticmethod
    @_opens
    async def from_local(
        folder: str | os.PathLike[str],
        *,
        preset: str | None = None,
        rules: Sequence[str] = (),
        name: str | None = None,
        task: str | None = None,
        patience: float = _PATIENCE,
    ) -> "AsyncSandbox":
        """Start a sandbox on a folder of this machine, which must run Linux.

        `rules` follow the preset, each as "LEVEL:GLOB". Sandboxes that are open on one
        folder at once each need a `name`.
        """
        if not stat.S_ISDIR(os.stat(folder).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(folder))
        named = [("local", os.path.abspath(folder)), ("preset", preset), ("name", name)]
        named += [("rule", rule) for rule in _listed(rules)]
        options = [f"--{option}={value}" for option, value in named if value is not None]
        return await _open(lambda: Process(options, {}), patience, task)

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
        patience: float = _PATIENCE,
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
        return await _open(lambda: Process(["--wait"] if wait else [], private), patience, task)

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
        pairing: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        task: str | None = None,
        patience: float = _PATIENCE,
    ) -> "AsyncSandbox":
        """Acquire a sandbox from a gateway. Closing releases it, which destroys a hosted one's files.

        Give a user's `token`, or else `user_id` with TOWLINE_ADMIN_KEY set. The sandbox is
        empty, or starts from an uploaded codebase, or is the daemon that `pairing` names.
        With an admin's `token` and a `user_id`, it is made for that user.
        """
        named = {"preset": preset, "rules": _listed(rules) or None, "codebase_id": codebase_id, "pairing": pairing}
        return await _open(lambda: Gateway(base_url, user_id, token, named, ca_file, patience), patience, task)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
    ) -> Result:
        """Run a shell script, or a list of arguments as they are. A non-zero exit or a timeout raises nothing."""
        return await _commands.run(self._link, command, timeout, stdin, _commands.setting(cwd, env))

    run_command = run

    async def run_code(
        self,
        code: str,
        language: Language = "python",
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Result:
        """Run a program without saving it in the workspace. It can import the project's modules, and has no input."""
        return await self.run(_commands.runner(language), timeout=timeout, cwd=cwd, env=env, stdin=code)

    @_opens
    async def create_session(
        self, *, cwd: AnyPath | None = None, env: Mapping[str, str] | None = None
    ) -> "AsyncSession":
        """Open a shell that keeps its directory, variables and functions between commands."""
        reply = await self._link.call("shell.open", **_commands.setting(cwd, env))
        self._link.shells.add(reply["shell"])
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
        return Found((entry.name for entry in entries), entries.truncated)

    async def list_entries(self, path: AnyPath = ".", *, depth: int = 1, limit: int | None = None) -> Found[Entry]:
        """As `list_files`, with each one's type, size, time and access."""
        reply = await self._link.call("fs.list", path, depth=depth, limit=limit)
        return Found(map(entry_of, reply.get("entries", ())), reply.get("truncated", False))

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
        how = {"literal": literal, "ignore_case": ignore_case, "context": context, "ignored": ignored}
        reply = await self._link.call("fs.grep", path, pattern=pattern, glob=glob, limit=limit, charset=charset, **how)
        return Found(map(match_of, reply.get("matches", ())), reply.get("truncated", False), reply.get("notice", ""))

    async def call(self, type: str, /, **fields: Any) -> dict[str, Any]:
        """Send any request of the protocol, as in `call("fs.remove", path="a")`, and return its result as it came."""
        return await self._link.call(type, **fields)

    def tools(self, *, budget: int = _tools.BUDGET) -> list[Callable[..., Awaitable[str]]]:
        """Return coroutine functions for a model to call. Each answers with at most `budget` characters."""
        return _tools.build(self, budget)

    async def close(self) -> None:
        """Stop the commands that are running, and free the sandbox. Closing again does nothing."""
        await self._link.close()

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        await _leave(self.close(), exception)

    def __repr__(self) -> str:
        return f"<AsyncSandbox {self._name}>"


class AsyncSession:
    """A stateful shell, which runs one command at a time."""

    def __init__(self, link: Link, shell: str) -> None:
        """Use `create_session`."""
        self._link, self._shell = link, shell

    async def run(
        self, command: str | Sequence[str], *, timeout: float | None = DEFAULT_TIMEOUT, stdin: str | bytes | None = None
    ) -> Result:
        """Run a command where the last one left off. Once the shell has exited, raise FileNotFoundError."""
        return await _commands.run(self._link, command, timeout, stdin, {"shell": self._shell})

    run_command = run

    async def close(self) -> None:
        """End the shell, unless it or its sandbox has ended already."""
        with suppress(FileNotFoundError, ConnectionAbortedError):
            await self._link.call("shell.close", shell=self._shell)
        self._link.shells.discard(self._shell)

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        await _leave(self.close(), exception)


async def _leave(closing: Awaitable[None], exception: BaseException | None) -> None:
    """Close, without letting a failure to do so hide the exception that led to it."""
    try:
        await closing
    except OSError:
        if exception is None:
            raise


def _listed(rules: Sequence[str]) -> list[str]:
    return [rules] if isinstance(rules, str) else list(rules)


async def _open(start: Callable[[], Transport], patience: float, task: str | None) -> AsyncSandbox:
    if not patience > 0:
        raise ValueError(f"the patience is {patience} and must be above zero")
    transport = start()
    link = Link(transport, patience, task or f"python-{secrets.token_hex(3)}")
    try:
        hello = await link.greet()
    except BaseException as error:
        await _leave(link.close(), error)
        raise
    sandbox_id = transport.sandbox_id if isinstance(transport, Gateway) else None
    return AsyncSandbox(link, sandbox_id or repr(hello["folder"]), sandbox_id)
