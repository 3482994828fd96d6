import errno
import os
import random
from datetime import datetime, timezone

import pytest
import support

from towline import Sandbox, _transfer


@pytest.mark.parametrize(
    "content", [b"", "\ufeffé\r\n😀\u2028".encode(), b"\0\n", b"\xff\xfe", b"x" * _transfer.PART], ids=len
)
def test_content_is_kept_exactly(sandbox, here, content):
    changes = sandbox.write_file(here / "a", content)
    assert (changes.state, changes.count > 0) == ("committed", True)
    assert f"{here}/a" in changes.paths
    assert sandbox.read_bytes(f"/workspace/{here}/a") == content


def test_text_follows_its_encoding(sandbox, here):
    sandbox.write_file(here / "a", "café\r\n", encoding="latin-1")
    assert sandbox.read_bytes(here / "a") == b"caf\xe9\r\n"
    assert sandbox.read_file(here / "a", encoding="latin-1") == "café\r\n"
    with pytest.raises(UnicodeDecodeError):
        sandbox.read_file(here / "a")


def test_a_file_larger_than_one_message(sandbox, here):
    # Parts of three kinds: binary, text, and text that is cut within a character.
    content = random.Random(1).randbytes(_transfer.PART) + b"a" * (29 << 20) + "€".encode() * (1 << 20)
    sandbox.write_file(here / "big", content, mode=0o755)
    assert (sandbox.read_bytes(here / "big") == content) is True
    [entry] = sandbox.list_entries(here)
    assert (entry.size, entry.mode) == (len(content), 0o755)


def test_a_file_larger_than_a_plain_broadcast(tmp_path):
    content = b"\x01" * (1 << 20) + random.Random(1).randbytes(1 << 20)
    with support.daemon(tmp_path, "--plain") as daemon, Sandbox.connect(daemon.ready["pairing"]) as sandbox:
        sandbox.write_file("big", content)
        assert ((tmp_path / "big").read_bytes() == content) is True
        assert (sandbox.read_bytes("big") == content) is True


def test_a_read_never_mixes_two_versions(local, tmp_path, monkeypatch):
    monkeypatch.setattr(_transfer, "PART", 4)
    (tmp_path / "a").write_bytes(b"old old old")
    decode, edits = _transfer.decode_bytes, [b"new new new new"]

    def edit_after_the_first_part(reply):
        if edits:
            (tmp_path / "a").write_bytes(edits.pop())
        return decode(reply)

    monkeypatch.setattr(_transfer, "decode_bytes", edit_after_the_first_part)
    assert local.read_bytes("a") == b"new new new new"


def test_refused_uploads_do_not_use_up_the_daemons_places(local, monkeypatch):
    monkeypatch.setattr(_transfer, "PART", 4)
    for _ in range(80):
        with pytest.raises(PermissionError):
            local.write_file(".env", "in two")


def test_names_that_are_not_utf8(sandbox, here):
    name = os.fsdecode(b"caf\xe9")
    assert f"{here}/{name}" in sandbox.write_file(bytes(here) + b"/caf\xe9", "needle").paths
    assert sandbox.list_files(here) == [name]
    assert sandbox.read_file(here / name) == "needle"
    assert [match.path for match in sandbox.grep("needle", here)] == [f"{here}/{name}"]
    assert sandbox.run("ls", cwd=here).stdout_bytes == b"caf\xe9\n"
    with pytest.raises(ValueError, match="null byte"):
        sandbox.read_file(f"{here}/caf\0e9")


@pytest.mark.parametrize(
    ("operation", "path", "kind", "number"),
    [
        ("read_file", "absent", FileNotFoundError, errno.ENOENT),
        ("read_file", ".", IsADirectoryError, errno.EISDIR),
        ("read_file", "../../outside", PermissionError, errno.EACCES),
        ("list_files", "file", NotADirectoryError, errno.ENOTDIR),
    ],
)
def test_errors_are_pythons_own(sandbox, here, operation, path, kind, number):
    sandbox.write_file(here / "file", "")
    with pytest.raises(kind) as caught:
        getattr(sandbox, operation)(here / path)
    assert (caught.value.errno, caught.value.filename) == (number, str(here / path))


def test_edit(sandbox, here):
    sandbox.write_file(here / "a", "one two two")
    for old in "three", "two":
        with pytest.raises(ValueError, match=str(here)):
            sandbox.edit_file(here / "a", old, "x")
    sandbox.edit_file(here / "a", "one ", "")
    sandbox.edit_file(here / "a", "two", "2", all=True)
    assert sandbox.read_file(here / "a") == "2 2"


def test_list_and_grep_say_when_they_are_cut(sandbox, here):
    sandbox.write_file(here / "a.py", "before\nHit.\nafter\n")
    sandbox.write_file(here / "sub/b.txt", "hit!\n")
    assert sandbox.list_files(here, depth=2) == ["a.py", "sub", "sub/b.txt"]
    assert [sandbox.list_files(here, limit=limit).truncated for limit in (1, 9)] == [True, False]
    [match] = sandbox.grep("hit", here, ignore_case=True, glob="*.py", context=1)
    assert (match.line, match.text, match.before, match.after) == (2, "Hit.", ("before",), ("after",))
    assert len(sandbox.grep("it.", here, literal=True)) == 1
    assert sandbox.grep("it", here, limit=1).truncated
    with pytest.raises(ValueError, match=r"pattern|expression"):
        sandbox.grep("(", here)


def test_entries(local, tmp_path):
    (tmp_path / "a").write_text("abc")
    os.utime(tmp_path / "a", ns=(0, 86400_120_000_000))
    (tmp_path / "link").symlink_to("a")
    file, link = local.list_entries()
    assert (file.type, file.size, file.access, file.target) == ("file", 3, "write", None)
    assert file.mtime == datetime(1970, 1, 2, microsecond=120000, tzinfo=timezone.utc)
    assert (link.type, link.target) == ("symlink", "a")


def test_the_rules_bind_files_and_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("TOWLINE_RULE", "write:**")
    for name in ".env", "main.py", "a,b":
        (tmp_path / name).write_text("private")
    with Sandbox.from_local(tmp_path, preset="agent-safe") as safe:
        with pytest.raises(FileNotFoundError):
            safe.read_file(".env")
        with pytest.raises(PermissionError):
            safe.write_file("main.py", "")
        assert safe.run("cat .env").stdout == ""
        safe.write_file("output/a", "made")
        with Sandbox.from_local(tmp_path, rules=["none:a,b", "view:*.py"], name="second") as second:
            assert second.list_files() == ["main.py", "output"]
    assert (tmp_path / "output/a").read_text() == "made"


def test_a_task_is_undone_together(tmp_path):
    with Sandbox.from_local(tmp_path, task="job") as sandbox:
        sandbox.write_file("a", "1")
        sandbox.run("echo 2 >b")
        sandbox.call("changes.undo", task="job")
    assert os.listdir(tmp_path) == []


def test_each_sandbox_is_a_task(tmp_path):
    for name in "ab":
        with Sandbox.from_local(tmp_path) as sandbox:
            sandbox.write_file(name, "1")
            tasks = {commit["task"] for commit in sandbox.call("changes.list")["commits"]}
    assert [task.startswith("python-") for task in tasks] == [True, True]
