"""Older programs, and daemons that are older or newer than this package."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import support
import surface

from towline import Sandbox, _wire

Message = dict[str, Any]


def test_what_was_released_remains(local: Sandbox) -> None:
    """The list is `surface.lines` of release e870b1a."""
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert set(released) - set(surface.lines(local)) == set()


@contextlib.contextmanager
def scripted(hello: Message, answer: bytes | None = None) -> Iterator[Sandbox]:
    """A sandbox whose daemon says `hello`, and answers other requests with `answer` or else an echo."""

    def serve(path: str, _: object, request: Message) -> tuple[int, dict[str, str], Message | bytes]:
        if not path.endswith("/call") or request["type"] == "hello":
            return 200, {}, {"ok": True, "sandbox_id": "one", **hello}
        return 200, {}, answer or {"ok": True, "echo": request}

    with support.mock_server(serve) as url, Sandbox.create(url, token="token", task="label") as sandbox:
        yield sandbox


def test_unknown_members_pass_both_ways() -> None:
    members = {"operation": "a", "self": 1, "requests": [{"type": "fs.future", "guard": {"n": 2**70, "none": None}}]}
    with scripted({}) as sandbox:
        echo = sandbox.call("future.batch", **members)["echo"]
    assert {name: echo[name] for name in members} == members


@pytest.mark.parametrize(
    ("hello", "selecting"),
    [({}, {"changes.diff", "changes.undo"}), ({"task_selects": ["tasks.apply"]}, {"tasks.apply"})],
    ids=["released daemon", "newer daemon"],
)
def test_the_daemon_says_where_a_task_selects(hello: Message, selecting: set[str]) -> None:
    with scripted(hello) as sandbox:
        for operation in ["changes.diff", "changes.undo", "tasks.apply", "fs.remove"]:
            assert sandbox.call(operation)["echo"].get("task") == (None if operation in selecting else "label")


def test_a_costly_answer_is_refused_before_it_is_built(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_wire, "_MAX_CONTAINERS", 1000)
    text = '\\"[{' * 1000 + "\\"
    with scripted({}, json.dumps({"ok": True, "a": text, "b": text}).encode()) as sandbox:
        assert sandbox.call("fs.future")["b"] == text
    costly = json.dumps({"ok": True, "a": text, "b": [{}] * 1000}).encode()
    with scripted({}, costly) as sandbox, pytest.raises(ConnectionError, match="lists and objects"):
        sandbox.call("fs.future")


def test_a_deep_answer_is_an_error() -> None:
    deep = b'{"ok":true,"a":' + b"[" * 500_000 + b"]" * 500_000 + b"}"
    with scripted({}, deep) as sandbox, pytest.raises(ConnectionError, match="too deeply"):
        sandbox.call("fs.future")
