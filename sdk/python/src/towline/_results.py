"""What the operations return."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Literal, TypeVar

from ._wire import Message, decode_bytes, decode_path

T = TypeVar("T")

_EXIT_TIMEOUT = 124  # as from timeout(1) and `towline exec`


@dataclass(frozen=True)
class Changes:
    """What became of an operation's changes. Each list of paths stops at 200."""

    state: Literal["committed", "pending", "set_aside", "kept"] | None = None
    """None if nothing changed. Only committed changes are in the owner's folder."""
    paths: tuple[str, ...] = ()
    count: int = 0
    """The number of changed paths, listed or not."""
    commit: str | None = None
    held: tuple[str, ...] = ()
    """Paths that reach the folder only when the owner applies them."""
    conflicts: tuple[str, ...] = ()
    """Paths that the owner changed too."""
    notice: str = ""
    """Anything else that the agent should know, such as that a host was refused."""


@dataclass(frozen=True)
class Result:
    """How a command ended."""

    stdout: str
    """The output as UTF-8, with U+FFFD for other bytes; `stdout_bytes` is exact."""
    stderr: str
    exit_code: int
    """128 plus the signal's number after a signal, and 124 after a timeout."""
    timed_out: bool
    truncated: bool
    """Whether the middle of a stream was dropped, for being above 1 MiB."""
    exceeded: str | None
    """The limit that the command ran into: "memory", "pids" or "disk"."""
    changes: Changes
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    command: str = field(repr=False)
    timeout: float = field(repr=False)

    @property
    def notice(self) -> str:
        """What the daemon wants the agent to know, such as that a host was refused or what the owner has done."""
        return self.changes.notice

    def check(self) -> "Result":
        """Return the result, or raise as `subprocess.run(check=True)` does."""
        if self.timed_out:
            raise subprocess.TimeoutExpired(self.command, self.timeout, self.stdout, self.stderr)
        if self.exit_code:
            raise subprocess.CalledProcessError(self.exit_code, self.command, self.stdout, self.stderr)
        return self


@dataclass(frozen=True)
class Output:
    """What a background process has written since it was last read."""

    stdout: str
    stderr: str
    ended: bool
    """Whether it has ended, and all of its output has been read."""
    exit_code: int | None
    truncated: bool
    """Whether some output before this was no longer kept."""
    changes: Changes

    @property
    def notice(self) -> str:
        """As in `Result`."""
        return self.changes.notice


@dataclass(frozen=True)
class Page:
    """The browser's current tab after an action. It is blank once the browser is closed."""

    url: str = ""
    title: str = ""
    status: int | None = None
    tab: str = ""
    loading: bool = False
    snapshot: str = ""
    """An outline of the page, with a ref for each element."""
    next: int | None = None
    """The offset at which a snapshot that was cut goes on."""
    messages: Sequence[Mapping[str, str]] = ()
    """New console errors and failed requests, each with "level", "text" and perhaps "source"."""
    dialog: Mapping[str, str] | None = None
    downloads: Sequence[str] = ()
    tabs: Sequence[Mapping[str, str]] = ()
    text: str = ""
    """A script's value as JSON, or what OCR read."""
    image: bytes | None = field(default=None, repr=False)
    """A screenshot: a PNG, or a JPEG if that would be too large."""
    changes: Changes = Changes()

    @property
    def notice(self) -> str:
        """As in `Result`."""
        return self.changes.notice


class ToolResult(str):
    """A tool's text for the model, with the picture that belongs to it, if any."""

    is_error: bool
    image: bytes | None
    media_type: str | None
    """The picture's type, such as "image/png"."""

    def __new__(
        cls, text: str, is_error: bool = False, image: bytes | None = None, media_type: str | None = None
    ) -> "ToolResult":
        result = super().__new__(cls, text)
        result.is_error, result.image, result.media_type = is_error, image, media_type
        return result


@dataclass(frozen=True)
class Entry:
    """A file or directory, named relative to the listed directory."""

    name: str
    type: Literal["file", "dir", "symlink", "other"]
    size: int
    mode: int
    mtime: datetime
    access: Literal["view", "read", "write"]
    target: str | None
    """Where a symbolic link points."""


@dataclass(frozen=True)
class Match:
    """A line that `grep` found. Its path is relative to the workspace, and lines count from 1."""

    path: str
    line: int
    text: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class Found(list[T]):
    """A list that knows whether a limit cut it short."""

    def __init__(self, items: Iterable[T] = (), truncated: bool = False, notice: str = "") -> None:
        super().__init__(items)
        self.truncated = truncated
        self.notice = notice
        """Anything else that the agent should know, such as that a file's encoding was assumed."""


def changes_of(reply: Message) -> Changes:
    paths, held, conflicts = (tuple(map(decode_path, reply.get(key, ()))) for key in ("changed", "held", "conflicts"))
    count = reply.get("changed_count", len(paths))
    state = reply.get("changes") if count or held else None
    return Changes(state, paths, count, reply.get("commit"), held, conflicts, reply.get("notice", ""))


def result_of(reply: Message, command: str, timeout: float) -> Result:
    stdout, stderr = decode_bytes(reply, "stdout"), decode_bytes(reply, "stderr")
    timed_out = reply.get("error") == "timeout"
    return Result(
        stdout=stdout.decode(errors="replace"),
        stderr=stderr.decode(errors="replace"),
        exit_code=_EXIT_TIMEOUT if timed_out else reply["exit_code"],
        timed_out=timed_out,
        truncated=reply.get("truncated", False),
        exceeded=reply.get("exceeded"),
        changes=changes_of(reply),
        stdout_bytes=stdout,
        stderr_bytes=stderr,
        command=command,
        timeout=timeout,
    )


def page_of(reply: Message) -> Page:
    page = reply.get("page", {})
    known = {member.name: page[member.name] for member in fields(Page) if member.name in page}
    beside = {"text": reply.get("text", ""), "image": decode_bytes(reply) or None, "changes": changes_of(reply)}
    return Page(**(known | beside))


def _time_of(stamp: str) -> datetime:
    # Python 3.10 reads neither "Z" nor fractions of other than three or six digits.
    stamp = re.sub(r"\.(\d+)", lambda digits: f".{digits[1]:0<6.6}", stamp).replace("Z", "+00:00")
    return datetime.fromisoformat(stamp)


@dataclass(frozen=True)
class Snapshot:
    """A hosted sandbox's workspace, home and rules, which its gateway keeps until they are deleted."""

    id: str
    name: str
    sandbox_id: str
    """The sandbox that it was taken of, which may be gone."""
    created: datetime


def snapshot_of(snapshot: Message) -> Snapshot:
    return Snapshot(snapshot["id"], snapshot["name"], snapshot["sandbox_id"], _time_of(snapshot["created_at"]))


def entry_of(entry: Message) -> Entry:
    return Entry(
        name=decode_path(entry["name"]),
        type=entry["type"],
        size=entry["size"],
        mode=entry["mode"],
        mtime=_time_of(entry["mtime"]),
        access=entry["access"],
        target=decode_path(entry.get("target", "")) or None,
    )


def match_of(match: Message) -> Match:
    before, after = tuple(match.get("before", ())), tuple(match.get("after", ()))
    return Match(decode_path(match["path"]), match["line"], match["text"], before, after)
