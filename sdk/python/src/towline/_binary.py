"""Finds the bundled binary, and offers it as the `towline` command."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

_BUNDLED = Path(__file__).parent / "bin" / ("towline.exe" if sys.platform == "win32" else "towline")


def own() -> str:
    """Return the binary of this package's version, if it has one."""
    return str(_BUNDLED) if _BUNDLED.is_file() else find()


def find() -> str:
    """Return the path in TOWLINE_BINARY, or else that of the bundled binary."""
    path = os.environ.get("TOWLINE_BINARY") or str(_BUNDLED)
    if not os.path.isfile(path):
        message = "the towline binary is missing; install the wheel, or name the binary in TOWLINE_BINARY"
        raise FileNotFoundError(errno.ENOENT, message, path)
    return path


def main() -> None:
    command = [find(), *sys.argv[1:]]
    if sys.platform == "win32":
        # Windows has no exec, and gives Ctrl-C to the child by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    # Python ignores these, and exec would pass that on to every command in the sandbox.
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(command[0], command)
