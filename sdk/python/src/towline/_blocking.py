"""The blocking classes, whose signatures and documentation are those of the asyncio ones."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _tools
from ._background import AsyncProcess
from ._browser import AsyncBrowser
from ._link import finish
from ._results import ToolResult
from ._sandbox import AsyncSandbox, AsyncSession, Opening
from ._wire import AnyPath

P = ParamSpec("P")
T = TypeVar("T")
Twin = TypeVar("Twin", AsyncSandbox, AsyncSession, AsyncProcess)


def _method(operation: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(operation)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(operation(self.aio, *args, **kwargs))

    return method


def _constructor(start: Callable[P, Opening[AsyncSandbox]]) -> Callable[P, "Sandbox"]:
    @functools.wraps(start)
    def constructor(*args: P.args, **kwargs: P.kwargs) -> "Sandbox":
        return Sandbox(finish(start(*args, **kwargs).steps))

    constructor.__dict__["__signature__"] = inspect.signature(start).replace(return_annotation="Sandbox")
    return constructor


def _tool(tool: Callable[..., Any]) -> Callable[..., ToolResult]:
    @functools.wraps(tool)
    def call(*args: Any, **kwargs: Any) -> ToolResult:
        result: ToolResult = finish(tool(*args, **kwargs))
        return result

    # A framework that looks through __wrapped__ would take this for a coroutine function.
    call.__dict__["__signature__"] = inspect.signature(call.__dict__.pop("__wrapped__"))
    return call


class _Blocking(Generic[Twin]):
    def __init__(self, aio: Twin) -> None:
        self.aio: Twin = aio
        """The same thing, for asyncio."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        finish(self.aio.__aexit__(kind, exception, traceback))


class Session(_Blocking[AsyncSession]):
    """A stateful shell from `Sandbox.create_session`, which runs one command at a time."""

    run = run_command = _method(AsyncSession.run)
    close = _method(AsyncSession.close)


class Process(_Blocking[AsyncProcess]):
    """A background command from `Sandbox.start`. Its output is for one reader at a time."""

    read = _method(AsyncProcess.read)
    wait = _method(AsyncProcess.wait)
    write = _method(AsyncProcess.write)
    signal = _method(AsyncProcess.signal)
    stop = _method(AsyncProcess.stop)

    @property
    def id(self) -> str:
        """The daemon's name for it, which the tools process_read and process_stop take."""
        return self.aio.id


class Browser:
    """A Chromium that starts on first use. An element is named by its ref in a snapshot, such as "e5"."""

    def __init__(self, aio: AsyncBrowser) -> None:
        self.aio = aio

    do = _method(AsyncBrowser.do)
    navigate = _method(AsyncBrowser.navigate)
    snapshot = _method(AsyncBrowser.snapshot)
    click = _method(AsyncBrowser.click)
    type = _method(AsyncBrowser.type)
    screenshot = _method(AsyncBrowser.screenshot)


class Sandbox(_Blocking[AsyncSandbox]):
    """A guarded workspace, from `from_local`, `connect` or `create`.

    Threads may share one, and their calls overlap. KeyboardInterrupt stops the
    command being waited for, and leaves the sandbox open. See `AsyncSandbox` for
    paths and for the options that all constructors take.
    """

    from_local = staticmethod(_constructor(AsyncSandbox.from_local))
    connect = staticmethod(_constructor(AsyncSandbox.connect))
    create = staticmethod(_constructor(AsyncSandbox.create))

    run = run_command = _method(AsyncSandbox.run)
    run_code = _method(AsyncSandbox.run_code)
    read_file = _method(AsyncSandbox.read_file)
    read_bytes = _method(AsyncSandbox.read_bytes)
    write_file = _method(AsyncSandbox.write_file)
    edit_file = _method(AsyncSandbox.edit_file)
    list_files = _method(AsyncSandbox.list_files)
    list_entries = _method(AsyncSandbox.list_entries)
    grep = _method(AsyncSandbox.grep)
    undo = _method(AsyncSandbox.undo)
    take_snapshot = _method(AsyncSandbox.take_snapshot)
    restore_snapshot = _method(AsyncSandbox.restore_snapshot)
    list_snapshots = _method(AsyncSandbox.list_snapshots)
    delete_snapshot = _method(AsyncSandbox.delete_snapshot)
    tool_definitions = _method(AsyncSandbox.tool_definitions)
    tool_instructions = _method(AsyncSandbox.tool_instructions)
    call_tool = _method(AsyncSandbox.call_tool)
    call = _method(AsyncSandbox.call)
    close = _method(AsyncSandbox.close)

    @property
    def sandbox_id(self) -> str | None:
        """The gateway's id for the sandbox, if it came from one."""
        return self.aio.sandbox_id

    @property
    def task(self) -> str | None:
        """The label of its commits."""
        return self.aio.task

    @property
    def browser(self) -> Browser:
        """The browser inside the sandbox."""
        return Browser(self.aio.browser)

    def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        pty: bool = False,
    ) -> Process:
        """Start a command that keeps running, such as a server, until it is stopped or the sandbox is closed."""
        return Process(finish(self.aio.start(command, cwd=cwd, env=env, pty=pty).steps))

    def create_session(self, *, cwd: AnyPath | None = None, env: Mapping[str, str] | None = None) -> Session:
        """Open a shell that keeps its directory, variables and functions between commands."""
        return Session(finish(self.aio.create_session(cwd=cwd, env=env).steps))

    def tools(
        self, *, budget: int = _tools.BUDGET, groups: Sequence[str] = (), max_wait: float | None = None
    ) -> list[Callable[..., ToolResult]]:
        """Return plain functions for a model to call. Each answers with at most `budget` characters."""
        return [_tool(tool) for tool in self.aio.tools(budget=budget, groups=groups, max_wait=max_wait)]

    def __repr__(self) -> str:
        return repr(self.aio).replace("Async", "", 1)
