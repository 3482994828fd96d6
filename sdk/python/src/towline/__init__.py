"""Run commands and edit files in a guarded folder, on this machine or another.

    with Sandbox.from_local("./project", preset="agent-safe") as sandbox:
        print(sandbox.run("python3 main.py").stdout)

`Sandbox` blocks and may be shared by threads; `AsyncSandbox` is the same for
asyncio. Rules, commits and the link all live in the `towline` binary or the
gateway: this package only sends them requests. Failures are Python's own
exceptions, and a command's non-zero exit or timeout is a result, not a failure.
"""

from ._background import AsyncProcess
from ._blocking import Browser, Process, Sandbox, Session
from ._browser import AsyncBrowser
from ._results import Changes, Entry, Found, Match, Output, Page, Result, Snapshot, ToolResult
from ._sandbox import AsyncSandbox, AsyncSession

__all__ = [
    "AsyncBrowser",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSession",
    "Browser",
    "Changes",
    "Entry",
    "Found",
    "Match",
    "Output",
    "Page",
    "Process",
    "Result",
    "Sandbox",
    "Session",
    "Snapshot",
    "ToolResult",
]
