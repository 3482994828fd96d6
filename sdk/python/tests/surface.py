"""Lists the package's public names, and how each function may be called."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import towline


def _arguments(name: str, function: Callable[..., Any]) -> Iterator[str]:
    required = []
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        named_only = argument.kind in (argument.KEYWORD_ONLY, argument.VAR_KEYWORD)
        default = "" if argument.default is argument.empty else f" = {argument.default!r}"
        yield f"{name}({argument.name}{default}) {argument.kind.description}" + ("" if named_only else f" {position}")
        if not default and argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            required.append(argument.name)
    yield f"{name} requires ({', '.join(required)})"


def lines(sandbox: towline.Sandbox) -> Iterator[str]:
    """Adding an optional argument or a name only adds lines. Any change that breaks a caller removes one."""
    for name in towline.__all__:
        exported = getattr(towline, name)
        yield name
        if dataclasses.is_dataclass(exported) or exported is towline.Found:
            yield from _arguments(name, exported)
        for member, value in sorted(vars(exported).items()):
            if not member.startswith("_"):
                yield f"{name}.{member}" + (" async" if inspect.iscoroutinefunction(value) else "")
                if inspect.isroutine(value):
                    yield from _arguments(f"{name}.{member}", getattr(exported, member))
        for member in ("__enter__", "__exit__", "__aenter__", "__aexit__"):
            if hasattr(exported, member):
                yield f"{name}.{member}"
    for tool in sandbox.aio.tools():
        yield from _arguments(f"tool {tool.__name__}", tool)
