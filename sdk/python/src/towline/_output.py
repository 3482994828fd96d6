"""Follows the output of a command or a background process, by its cursor."""

import codecs
from collections.abc import Callable

from ._link import Link, wait
from ._transport import Reply
from ._wire import Message, decode_bytes

Listener = Callable[[str], object]

MAX_WAIT = 300.0  # for one poll
STREAMS = ("stdout", "stderr")


class Follower:
    """Turns polls into text. A character that two of them split comes whole with the second."""

    def __init__(self) -> None:
        self.cursor = "0:0"
        self.ended = False
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in STREAMS]

    def take(self, poll: Message) -> list[str]:
        """Return what is new in each stream."""
        self.cursor = poll.get("cursor", self.cursor)
        return self._decode([decode_bytes(poll, stream) for stream in STREAMS], poll.get("eof", False))

    def take_rest(self, result: Message) -> list[str]:
        """Return what the polls have not given, from a command's result that has all of its output."""
        offsets = map(int, self.cursor.split(":"))
        return self._decode([decode_bytes(result, stream)[next(offsets) :] for stream in STREAMS], True)

    def _decode(self, parts: list[bytes], ended: bool) -> list[str]:
        self.ended = ended
        return [decoder.decode(part, ended) for decoder, part in zip(self._decoders, parts, strict=True)]


async def stream(link: Link, listeners: list[Listener | None], command: Reply) -> None:
    """Give a running command's output to the listeners of stdout and stderr, to its end."""
    follower = Follower()

    def deliver(texts: list[str]) -> None:
        for listener, text in zip(listeners, texts, strict=True):
            if listener and text:
                listener(text)

    while not follower.ended and not command.done():
        poll = link.send({"type": "proc.read", "target": command.id, "cursor": follower.cursor, "wait": MAX_WAIT})
        try:
            await link.attend(poll, command)
        finally:
            if not poll.done():
                link.cancel(poll.id)
        if poll.done() and not poll.exception() and poll.result()["ok"]:
            deliver(follower.take(poll.result()))
        else:
            await wait(1, command)  # a lasting fault reaches the command's result too
    if follower.ended:
        return
    result = command.result()
    if not result.get("truncated"):
        deliver(follower.take_rest(result))
    while not follower.ended:
        deliver(follower.take(await link.call("proc.read", proc=result["proc"], cursor=follower.cursor, wait=MAX_WAIT)))
