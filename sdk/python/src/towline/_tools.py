"""The operations as a model wants them: text in, text out, within a budget, and failures as advice."""

import codecs
import functools
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._commands import Language
from ._results import Changes, Entry, Result
from ._wire import decode_bytes

if TYPE_CHECKING:
    from ._sandbox import AsyncSandbox

Tool = Callable[..., Awaitable[str]]

BUDGET = 32_000
_MIN_BUDGET = 1000
_NOTE = 200  # room kept for saying what was cut
_MAX_PAGED = 8 << 20

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\udc80-\udcff]")
_STRAY = re.compile("[\udc80-\udcff]")
_STATES = {
    "committed": "Changed",
    "pending": "Changed, and waiting for the owner to apply",
    "set_aside": "Changes set aside, and no longer in the workspace",
    "kept": "Changed, and not yet in the owner's folder",
}


def build(sandbox: "AsyncSandbox", budget: int) -> list[Tool]:
    if budget < _MIN_BUDGET:
        raise ValueError(f"the budget is {budget} and must be at least {_MIN_BUDGET} characters")

    async def run_command(command: str, timeout: float = 120, cwd: str = ".") -> str:
        """Run a shell command in the project, and return its exit code and output. No state is kept between calls.

        Args:
            command: A bash script.
            timeout: Seconds after which it is stopped.
            cwd: The directory to run in, relative to the project.
        """
        return _describe(await sandbox.run(command, timeout=timeout, cwd=cwd), budget)

    async def run_code(code: str, language: Language = "python", timeout: float = 120) -> str:
        """Run a program in the project's directory without saving it, and return its exit code and output.

        Args:
            code: The whole program. Print what you want to see.
            language: The language of the code.
            timeout: Seconds after which it is stopped.
        """
        return _describe(await sandbox.run_code(code, language, timeout=timeout), budget)

    async def read_file(path: str, offset: int = 1, limit: int = 2000, charset: str = "") -> str:
        """Read a text file. Each line comes after its number and a tab, which are not part of the file.

        Args:
            path: The file, relative to the project.
            offset: The first line to return, counting from 1.
            limit: The most lines to return.
            charset: The file's encoding if it is not Unicode, such as gbk, shift_jis or windows-1251.
        """
        if offset < 1 or limit < 1:
            raise ValueError("offset and limit must be 1 or more")
        reply = await sandbox.call("fs.read", path=path, length=_MAX_PAGED)
        return _page(decode_bytes(reply), reply["size"], offset, limit, budget, charset)

    async def write_file(path: str, content: str, charset: str = "") -> str:
        """Create or replace a file, and any missing directories. To change part of one, use edit_file.

        Args:
            path: The file, relative to the project.
            content: All of its text.
            charset: The encoding to write, such as gbk; UTF-8 by default.
        """
        changes = await sandbox.write_file(path, content, encoding=charset or "utf-8")
        return "\n".join([f"Wrote {path}.", *_notes(changes, expected=True)])

    async def edit_file(path: str, old: str, new: str, all: bool = False, charset: str = "") -> str:
        """Replace text in a file.

        Args:
            path: The file, relative to the project.
            old: The exact text to replace, with enough around it to occur only once.
            new: What takes its place.
            all: Replace every occurrence.
            charset: The file's encoding if it is not Unicode, such as gbk, shift_jis or windows-1251.
        """
        changes = await sandbox.edit_file(path, old, new, all=all, charset=charset or None)
        return "\n".join([f"Edited {path}.", *_notes(changes, expected=True)])

    async def list_files(path: str = ".", depth: int = 1) -> str:
        """List a directory, with sizes and what you may not write or read.

        Args:
            path: The directory, relative to the project.
            depth: How many levels to descend.
        """
        entries = await sandbox.list_entries(path, depth=depth)
        rows = [_row(entry) for entry in entries] or ["The directory is empty."]
        return _rows(rows, entries.truncated, budget, "list a subdirectory, or use a smaller depth")

    async def grep(pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False, charset: str = "") -> str:
        """Search the project's text files, except those that git ignores, and return path:line:text for each match.

        Args:
            pattern: A regular expression in RE2 syntax.
            path: The file or directory to search, relative to the project.
            glob: Search only the files that match this, such as *.py.
            ignore_case: Match upper and lower case alike.
            charset: The files' encoding if they are not Unicode, such as gbk, shift_jis or windows-1251.
        """
        matches = await sandbox.grep(pattern, path, glob=glob or None, ignore_case=ignore_case, charset=charset or None)
        # The daemon has cut a long line around its match, which another cut could lose.
        rows = [f"{match.path}:{match.line}:{match.text}" for match in matches] or ["No matches."]
        notice = f"\n[{matches.notice}]" if matches.notice else ""
        return _rows(rows, matches.truncated, budget - len(notice), "narrow the pattern, path or glob") + notice

    tools: list[Tool] = [run_command, run_code, read_file, write_file, edit_file, list_files, grep]
    return [_guarded(tool, budget) for tool in tools]


def _guarded(tool: Tool, budget: int) -> Tool:
    @functools.wraps(tool)
    async def call(*args: Any, **kwargs: Any) -> str:
        try:
            text = await tool(*args, **kwargs)
        except (ConnectionError, TimeoutError):
            raise  # a lost sandbox is the program's to handle; a model would only try again
        except OSError as error:
            text = f"Error: {error.strerror or error}"
        except (ValueError, TypeError, LookupError) as error:
            text = f"Error: {error}"
        return _cut(_printable(text), budget)

    return call


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", text).encode(errors="replace").decode()


def _cut(text: str, room: int) -> str:
    """Keep the head and the tail, where a command says what it did and how that ended."""
    if len(text) <= room:
        return text
    half = (room - 40) // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters cut]\n{text[-half:]}"


def _screen(output: bytes) -> str:
    """Return what a terminal would be left showing: no colours, and only the last state of a progress line."""
    lines = _ESCAPES.sub("", output.decode(errors="surrogateescape")).split("\n")
    return _printable("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)).rstrip("\n")


def _describe(result: Result, budget: int) -> str:
    lines = [f"Exit code {result.exit_code}."]
    if result.timed_out:
        lines = [f"Stopped after {result.timeout:g} seconds. Give a longer timeout if it needs one."]
    if result.exceeded:
        lines.append(f"It ran into the sandbox's {result.exceeded} limit.")
    head = _cut(_printable("\n".join([*lines, *_notes(result.changes)])), budget // 4)
    stdout, stderr = _screen(result.stdout_bytes), _screen(result.stderr_bytes)
    room = budget - len(head) - _NOTE
    if result.truncated or len(stdout) + len(stderr) > room:
        head += "\nThe middle of the output was cut. To see it, filter it, or save it under /tmp and page it with sed."
        stdout = _cut(stdout, max(room // 2, room - len(stderr)))
        stderr = _cut(stderr, room - len(stdout))
    return head + (f"\nstdout:\n{stdout}" if stdout else "") + (f"\nstderr:\n{stderr}" if stderr else "")


def _notes(changes: Changes, expected: bool = False) -> list[str]:
    notes = []
    if changes.paths and changes.state and not (expected and changes.state == "committed"):
        more = f" and {changes.count - 10} more" if changes.count > 10 else ""
        notes.append(f"{_STATES.get(changes.state, changes.state)}: {', '.join(changes.paths[:10])}{more}")
    if changes.held:
        notes.append(f"Held until the owner applies them: {', '.join(changes.held)}")
    if changes.conflicts:
        notes.append(f"The owner also changed these, so read them again: {', '.join(changes.conflicts)}")
    return [*notes, changes.notice] if changes.notice else notes


def _row(entry: Entry) -> str:
    detail = {"dir": "/", "symlink": f" -> {entry.target}"}.get(entry.type, f" ({entry.size} bytes)")
    return entry.name + detail + {"view": " [not readable]", "read": " [read-only]"}.get(entry.access, "")


def _fitting(rows: list[str], budget: int) -> list[str]:
    room = budget - _NOTE
    kept: list[str] = []
    for row in map(_printable, rows):
        room -= len(row) + 1
        if room < 0:
            return kept or [_cut(row, budget - _NOTE)]
        kept.append(row)
    return kept


def _rows(rows: list[str], truncated: bool, budget: int, advice: str) -> str:
    kept = _fitting(rows, budget)
    if truncated or len(kept) < len(rows):
        kept.append(f"[Only the first {len(kept)} are shown; {advice}.]")
    return "\n".join(kept)


def _page(content: bytes, size: int, offset: int, limit: int, budget: int, charset: str = "") -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    elif charset and not content.startswith(codecs.BOM_UTF8):
        text = content.decode(charset, "replace")
    elif b"\0" in content[:8000]:
        raise ValueError(f"this is a binary file of {size} bytes; inspect it with run_command")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    whole = len(content) == size
    if offset > len(lines) and whole:
        return f"The file has {len(lines)} lines." if lines else "The file is empty."
    wanted = enumerate(lines[offset - 1 : offset - 1 + limit], offset)
    rows = _fitting([f"{number}\t{line}" for number, line in wanted], budget)
    following = offset + len(rows)
    if following <= len(lines):
        rows.append(f"[There is more; continue with offset={following}.]")
    elif not whole:
        rows.append(f"[Only the first {len(content)} of {size} bytes can be paged; read on with run_command.]")
    if _STRAY.search(text):
        rows.append("[UTF-8 was assumed, and other bytes are shown as \\xNN. For another encoding, give charset.]")
    return "\n".join(rows)
