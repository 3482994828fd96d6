"""How paths, bytes and errors are written in the protocol's JSON."""

import base64
import errno
import itertools
import json
import os
import re
from typing import Any

Message = dict[str, Any]
AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MAX_MESSAGE = 32 << 20
# Two bytes of JSON make a list or a dict of sixty. The largest real result, a batch of searches, has fewer than this.
_MAX_CONTAINERS = 2_000_000
_STRING_OR_CONTAINER = re.compile(rb'"[^"]*"?|([\[{])')

# OSError picks its subclass, such as FileNotFoundError, from the number.
_ERRNOS = {
    "not_found": errno.ENOENT,
    "permission_denied": errno.EACCES,
    "denied": errno.EPERM,
    "exists": errno.EEXIST,
    "is_a_directory": errno.EISDIR,
    "not_a_directory": errno.ENOTDIR,
    "not_empty": errno.ENOTEMPTY,
    "conflict": errno.ESTALE,
    "too_large": errno.EFBIG,
    "no_space": errno.ENOSPC,
    "timeout": errno.ETIMEDOUT,
    "canceled": errno.ECANCELED,
    "interrupted": errno.ECONNABORTED,
    "busy": errno.EAGAIN,
    "unavailable": errno.ECONNREFUSED,
}
_BAD_EDITS = {"no_match", "ambiguous"}
_BAD_ARGUMENTS = {"bad_request", "unknown_type", *_BAD_EDITS}


def failure(reply: Message, path: AnyPath | None = None) -> Exception:
    """Return the exception for a result that is not ok."""
    code = reply.get("error", "")
    message = " ".join(filter(None, [reply.get("message") or code, reply.get("notice")]))
    if code in _BAD_ARGUMENTS:
        return ValueError(f"{os.fspath(path)!r}: {message}" if path and code in _BAD_EDITS else message)
    number = _ERRNOS.get(code, errno.EIO)
    return OSError(number, message) if path is None else OSError(number, message, os.fspath(path))


def encode(request: Message) -> bytes:
    # Strict UTF-8 refuses a lone surrogate, which the daemon's decoder would silently replace.
    present = {name: value for name, value in request.items() if value is not None}
    line = json.dumps(present, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    if len(line) > MAX_MESSAGE:
        raise OSError(errno.EFBIG, f"the request has {len(line)} bytes and the limit is {MAX_MESSAGE}")
    return line


def decode(data: bytes) -> Message:
    """Return a JSON object from the other side. Anything else, or one too costly to build, is a ValueError."""
    if _has_too_many_containers(data):
        raise ValueError(f"it has more than {_MAX_CONTAINERS} lists and objects")
    try:
        message = json.loads(data.decode())  # given bytes, it would take UTF-16 too, which the count misreads
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(message, dict):
        raise ValueError("it is not a JSON object")
    return message


def _has_too_many_containers(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= _MAX_CONTAINERS:
        return False
    # Those inside strings are only text. With these two escapes gone, every quote starts or ends a string.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    containers = (token for token in _STRING_OR_CONTAINER.finditer(unescaped) if token.lastindex)
    return next(itertools.islice(containers, _MAX_CONTAINERS, None), None) is not None


def encode_path(path: AnyPath) -> str:
    name = os.fspath(path)
    if isinstance(name, bytes):
        name = name.decode("utf-8", "surrogateescape")
    elif os.sep != "/" and isinstance(path, os.PathLike):
        name = name.replace(os.sep, "/")
    if "\0" in name:
        raise ValueError(f"the path {name!r} holds a null byte")
    return re.sub("[\udc80-\udcff]", lambda byte: f"\0{ord(byte[0]) & 0xFF:02x}", name)


def decode_path(name: str) -> str:
    """Return the name as `os.listdir` would, with a surrogate for each byte that is not UTF-8."""
    return re.sub("\0([0-9a-f]{2})", lambda byte: chr(0xDC00 + int(byte[1], 16)), name)


def encode_bytes(data: bytes, field: str = "content") -> Message:
    # JSON spends six bytes on a NUL, so data with one goes as base64 even if it is UTF-8.
    try:
        if b"\0" not in data:
            return {field: data.decode()}
    except UnicodeDecodeError:
        pass
    return {field: base64.b64encode(data).decode(), _encoding_field(field): "base64"}


def decode_bytes(reply: Message, field: str = "content") -> bytes:
    text: str = reply.get(field, "")
    return base64.b64decode(text) if reply.get(_encoding_field(field)) == "base64" else text.encode()


def _encoding_field(field: str) -> str:
    return "encoding" if field == "content" else f"{field}_encoding"
