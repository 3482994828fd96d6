"""Runs commands and pieces of code."""

import functools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from ._link import Link
from ._output import Listener, stream
from ._results import Result, result_of
from ._wire import AnyPath, Message, encode_bytes, encode_path, failure

Language = Literal["python", "node", "go", "bash"]

DEFAULT_TIMEOUT = 120.0
_MAX_TIMEOUT = 7 * 24 * 3600.0


@functools.cache
def _recipes() -> dict[str, str]:
    """Return the script for each language, from the file that the gateway has too."""
    _, *sections = Path(__file__).with_name("recipes.txt").read_text("utf-8").split("\n## ")
    return dict(section.split("\n", 1) for section in sections)


def runner(language: str) -> str:
    """Return a script that runs the code on its input."""
    if language not in _recipes():
        raise ValueError(f"there is no language {language!r}; the languages are {', '.join(_recipes())}")
    # The comment is what the owner sees first, in the log and in an approval.
    return f"# the {language} code on the input\ncode() {{ cat; exec </dev/null; }}\n{_recipes()[language]}"


def setting(cwd: AnyPath | None, env: Mapping[str, str] | None) -> Message:
    return {"cwd": None if cwd is None else encode_path(cwd), "env": None if env is None else dict(env)}


def script_of(command: str | Sequence[str]) -> str:
    return command if isinstance(command, str) else shlex.join(command)


async def run(
    link: Link,
    command: str | Sequence[str],
    timeout: float | None,
    stdin: str | bytes | None,
    listeners: list[Listener | None],
    fields: Message,
) -> Result:
    script = script_of(command)
    if timeout is None:
        timeout = _MAX_TIMEOUT
    elif not timeout > 0:
        raise ValueError(f"the timeout is {timeout} and must be above zero, or None for the longest")
    if stdin is not None:
        fields = {**fields, **encode_bytes(stdin.encode() if isinstance(stdin, str) else stdin, "stdin")}
    request = {"type": "shell.exec", "cmd": script, "timeout": timeout, **fields}
    if any(listeners):
        reply = await link.exchange({**request, "stream": True}, functools.partial(stream, link, listeners))
    else:
        reply = await link.exchange(request)
    if not reply["ok"] and reply.get("error") != "timeout":
        raise failure(reply)
    return result_of(reply, script, timeout)
