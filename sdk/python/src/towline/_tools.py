"""The tools for a model, as functions. Go defines them and writes their text, in `towline call` or the gateway."""

import inspect
import keyword
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, Literal

from . import _commands
from ._commands import Language
from ._link import Link
from ._process import Interpreter
from ._results import ToolResult
from ._wire import Message, decode_bytes, failure

Tool = Callable[..., Awaitable[ToolResult]]
Use = Callable[[str, Message], Awaitable[ToolResult]]

BUDGET = 32_000
_MIN_BUDGET = 1000
_LONGEST_WAIT = 7 * 24 * 3600

# A tool takes an argument that has its type's zero value as absent.
_TYPES: dict[str, tuple[Any, object]] = {
    "string": (str, ""),
    "integer": (int, 0),
    "number": (float, 0),
    "boolean": (bool, False),
    "array": (list[str], ()),
}

# The seven of the first release come first, and keep these optional arguments in their positions.
_RELEASED: dict[str, Message] = {
    "run_command": {},
    "run_code": {},
    "read_file": {"offset": 1, "limit": 2000},
    "write_file": {},
    "edit_file": {"all": False},
    "list_files": {},
    "grep": {"path": ".", "glob": "", "ignore_case": False},
}


class Toolbox:
    """Lists and runs a sandbox's tools."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()  # guards the one below
        self._interpreter: Link | None = None

    async def describe(self, groups: Sequence[str], form: str | None = None) -> list[Message]:
        names = groups if isinstance(groups, str) else ",".join(groups)
        # With the features at hand, nothing waits for a daemon that may be offline.
        reply = await self._ask({"type": "tools.list", "groups": names, "features": self._link.features, "form": form})
        return list(reply["tools"])

    async def instructions(self, max_wait: float | None) -> str:
        reply = await self._ask({"type": "tools.instructions", "max_wait": max_wait})
        return str(reply["text"])

    async def use(self, name: str, arguments: Mapping[str, Any], budget: int, max_wait: float | None) -> ToolResult:
        _check(budget, max_wait)
        # A call that goes on lives in the process that runs the tools, and a gateway keeps none.
        if max_wait and not self._link.has_child():
            self._interpret()
        call = {"name": name, "input": dict(arguments), "budget": budget, "max_wait": max_wait}
        reply = await self._ask({"type": "tools.call", **call})
        if reply["is_error"]:
            # This raises if the sandbox is lost, which is the program's to handle: a model would only try again.
            await self._link.call("hello")
        image = decode_bytes(reply) or None
        return ToolResult(reply.get("text", ""), reply["is_error"], image, reply.get("media_type"))

    async def functions(self, groups: Sequence[str], budget: int, max_wait: float | None) -> list[Tool]:
        _check(budget, max_wait)

        async def use(name: str, arguments: Message) -> ToolResult:
            try:
                return await self.use(name, arguments, budget, max_wait)
            except (ConnectionError, TimeoutError):
                raise
            except (OSError, ValueError, TypeError) as error:  # the request could not be sent
                return ToolResult(f"Error: {error}", is_error=True)

        tools = {tool["name"]: _function(tool, use) for tool in await self.describe(groups)}
        if "shell_exec" in tools:
            tools.update((alias.__name__, alias) for alias in _aliases(use))
        first = [tools.pop(name) for name in _RELEASED if name in tools]
        return [*first, *tools.values()]

    async def _ask(self, request: Message) -> Message:
        reply = await (self._interpreter or self._link).exchange(request)
        if reply.get("error") == "unknown_type":
            reply = await self._interpret().exchange(request)
        if not reply["ok"]:
            raise failure(reply)
        return reply

    def _interpret(self) -> Link:
        """Run the tools in this package's own binary from now on."""
        with self._lock:
            self._interpreter = self._interpreter or self._link.through(Interpreter)
            return self._interpreter


def _check(budget: int, max_wait: float | None) -> None:
    if max_wait is not None and not 0 < max_wait <= _LONGEST_WAIT:
        raise ValueError(f"max_wait is {max_wait} and must be above 0 and at most {_LONGEST_WAIT} seconds")
    if budget < _MIN_BUDGET:
        raise ValueError(f"the budget is {budget} and must be at least {_MIN_BUDGET} characters")


def _function(tool: Message, use: Use) -> Tool:
    """Return a function with the signature and docstring from which a framework makes the schema again."""
    properties = tool["schema"].get("properties", {})
    required = tool["schema"].get("required", [])
    released = _RELEASED.get(tool["name"], {})
    names = {f"{name}_" if keyword.iskeyword(name) else name: name for name in [*required, *released, *properties]}
    parameters, docs = [], []
    for spelling, name in names.items():
        annotation, zero = _TYPES.get(properties[name]["type"], (Any, None))
        if "enum" in properties[name]:
            annotation = Literal[tuple(properties[name]["enum"])]
        default = Parameter.empty if name in required else released.get(name, zero)
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in required or name in released else Parameter.KEYWORD_ONLY
        parameters.append(Parameter(spelling, kind, default=default, annotation=annotation))
        docs.append(f"    {spelling}: {properties[name]['description']}")
    signature = inspect.Signature(parameters, return_annotation=str)

    async def function(*args: Any, **kwargs: Any) -> ToolResult:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            return ToolResult(f"Error: {error}. The tool is {tool['name']}{signature}", is_error=True)
        return await use(tool["name"], {names[spelling]: value for spelling, value in given.items()})

    function.__name__ = function.__qualname__ = tool["name"]
    function.__doc__ = "\n".join([tool["description"], "", "Args:", *docs]) if docs else tool["description"]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters} | {"return": str}
    function.__dict__["__signature__"] = signature
    return function


def _aliases(use: Use) -> list[Tool]:
    """Return the released functions that have no tool of their name."""

    async def run_command(command: str, timeout: float = 120, cwd: str = ".") -> ToolResult:
        """Run a shell command in the project. It is a short form of shell_exec.

        Args:
            command: A bash script.
            timeout: Seconds after which it is stopped.
            cwd: The directory to run in, relative to the project.
        """
        return await use("shell_exec", {"cmd": command, "timeout": timeout, "cwd": cwd})

    async def run_code(code: str, language: Language = "python", timeout: float = 120) -> ToolResult:
        """Run a program in the project's directory without saving it, and return its output and exit code.

        Args:
            code: The whole program. Print what you want to see.
            language: The language of the code.
            timeout: Seconds after which it is stopped.
        """
        try:
            script = _commands.runner(language)
        except ValueError as error:
            return ToolResult(f"Error: {error}", is_error=True)
        return await use("shell_exec", {"cmd": script, "stdin": code, "timeout": timeout})

    async def list_files(path: str = ".", depth: int = 1) -> ToolResult:
        """List a directory. It is another name for list_dir.

        Args:
            path: The directory, relative to the project.
            depth: How many levels to descend.
        """
        return await use("list_dir", {"path": path, "depth": depth})

    return [run_command, run_code, list_files]
