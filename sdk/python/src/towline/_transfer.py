"""Moves files of any size, in parts that each fit one message."""

import errno
import secrets
import zlib

from ._link import Link
from ._wire import AnyPath, Message, decode_bytes, encode_bytes, encode_path

PART = 2 << 20
_READ_ATTEMPTS = 3


async def read(link: Link, path: AnyPath) -> bytes:
    """Return one version of the file, starting again if it changes on the way."""
    for _ in range(_READ_ATTEMPTS - 1):
        try:
            return await _read_once(link, path)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return await _read_once(link, path)


async def _read_once(link: Link, path: AnyPath) -> bytes:
    first = await link.call("fs.read", path, length=PART)
    parts = [decode_bytes(first)]
    for offset in range(PART, first["size"], PART):
        reply = await link.call("fs.read", path, offset=offset, length=PART, if_version=first["file_version"])
        parts.append(decode_bytes(reply))
    return b"".join(parts)


async def write(link: Link, path: AnyPath, data: memoryview, mode: int | None) -> Message:
    """Write the file whole or not at all."""
    if len(data) <= PART:
        return await link.call("fs.write", path, mode=mode, **encode_bytes(bytes(data)))
    encode_path(path)  # fails before the parts are sent rather than after
    upload, checksum = secrets.token_hex(12), 0
    try:
        for offset in range(0, len(data), PART):
            part = bytes(data[offset : offset + PART])
            checksum = zlib.crc32(part, checksum)
            await link.call("fs.upload", upload=upload, offset=offset, **encode_bytes(part))
        return await link.call("fs.write", path, mode=mode, upload=upload, size=len(data), crc32=checksum)
    except BaseException:
        link.send({"type": "fs.upload", "upload": upload, "eof": True})
        raise
