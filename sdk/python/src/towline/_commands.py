"""Runs commands and pieces of code."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

from ._link import Link
from ._results import Result, result_of
from ._wire import AnyPath, Message, encode_bytes, encode_path, failure

Language = Literal["python", "node", "go", "bash"]

DEFAULT_TIMEOUT = 120.0
_MAX_TIMEOUT = 7 * 24 * 3600.0

# Each reads the code from its input, so that imports start at the current directory
# and the folder gets no file. Go needs one, and has it in the sandbox's own /tmp.
_RUNNERS = {
    "python": "exec python3 -B -",
    "node": "exec node -",
    "go": """dir=$(mktemp -d) && trap 'rm -rf "$dir"' EXIT && cat >"$dir/main.go" &&
go build -o "$dir/main" "$dir/main.go" && "$dir/main\"""",
    "bash": 'eval "$(cat)"',
}


def runner(language: str) -> str:
    if language not in _RUNNERS:
        raise ValueError(f"there is no language {language!r}; the languages are {', '.join(_RUNNERS)}")
    return _RUNNERS[language]


def setting(cwd: AnyPath | None, env: Mapping[str, str] | None) -> Message:
    return {"cwd": None if cwd is None else encode_path(cwd), "env": None if env is None else dict(env)}


async def run(
    link: Link, command: str | Sequence[str], timeout: float | None, stdin: str | bytes | None, fields: Message
) -> Result:
    script = command if isinstance(command, str) else shlex.join(command)
    if timeout is None:
        timeout = _MAX_TIMEOUT
    elif not timeout > 0:
        raise ValueError(f"the timeout is {timeout} and must be above zero, or None for the longest")
    if stdin is not None:
        fields = {**fields, **encode_bytes(stdin.encode() if isinstance(stdin, str) else stdin, "stdin")}
    reply = await link.exchange({"type": "shell.exec", "cmd": script, "timeout": timeout, **fields})
    if not reply["ok"] and reply.get("error") != "timeout":
        raise failure(reply)
    return result_of(reply, script, timeout)
