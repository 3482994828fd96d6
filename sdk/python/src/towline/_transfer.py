"""Moves files of any size, in parts that each fit one message."""

import errno
import secrets
import zlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._link import Link
from ._wire import AnyPath, Message, decode_bytes, encode_bytes, encode_path

T = TypeVar("T")

PART = 2 << 20
_PLAIN_PART = 24 << 10  # fits one broadcast of plain mode, however it is escaped
_READ_ATTEMPTS = 3


async def _in_parts_that_fit(move: Callable[[int], Awaitable[T]]) -> T:
    try:
        return await move(PART)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
    return await move(_PLAIN_PART)


async def read(link: Link, path: AnyPath) -> bytes:
    """Return one version of the file, starting again if it changes on the way."""
    return await _in_parts_that_fit(lambda part_size: _read(link, path, part_size))


async def _read(link: Link, path: AnyPath, part_size: int) -> bytes:
    for _ in range(_READ_ATTEMPTS - 1):
        try:
            return await _read_once(link, path, part_size)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return await _read_once(link, path, part_size)


async def _read_once(link: Link, path: AnyPath, part_size: int) -> bytes:
    first = await link.call("fs.read", path, length=part_size)
    parts = [decode_bytes(first)]
    for offset in range(part_size, first["size"], part_size):
        reply = await link.call("fs.read", path, offset=offset, length=part_size, if_version=first["file_version"])
        parts.append(decode_bytes(reply))
    return b"".join(parts)


async def write(link: Link, path: AnyPath, data: memoryview, mode: int | None) -> Message:
    """Write the file whole or not at all."""
    return await _in_parts_that_fit(lambda part_size: _write(link, path, data, mode, part_size))


async def _write(link: Link, path: AnyPath, data: memoryview, mode: int | None, part_size: int) -> Message:
    if len(data) <= part_size:
        return await link.call("fs.write", path, mode=mode, **encode_bytes(bytes(data)))
    encode_path(path)  # fails before the parts are sent rather than after
    upload, checksum = secrets.token_hex(12), 0
    try:
        for offset in range(0, len(data), part_size):
            part = bytes(data[offset : offset + part_size])
            checksum = zlib.crc32(part, checksum)
            await link.call("fs.upload", upload=upload, offset=offset, **encode_bytes(part))
        return await link.call("fs.write", path, mode=mode, upload=upload, size=len(data), crc32=checksum)
    except BaseException:
        link.send({"type": "fs.upload", "upload": upload, "eof": True})
        raise
