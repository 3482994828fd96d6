import asyncio
import importlib.util
import inspect
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import support

from towline._link import Link

BUDGET = 2000


@pytest.fixture
def tools(local):
    return SimpleNamespace(**{tool.__name__: tool for tool in local.tools(budget=BUDGET)})


@pytest.fixture
def langchain():
    if not importlib.util.find_spec("langchain_core"):
        support.missing("langchain-core")
    return importlib.import_module("langchain_core.tools")


def test_failures_are_advice(tools, tmp_path):
    (tmp_path / "a").write_text("x x")
    (tmp_path / "image").write_bytes(b"\x89PNG\0")
    assert re.match("Error: .*absent", tools.read_file("absent"))
    assert re.match("Error: .*binary.*run_command", tools.read_file("image"))
    assert re.match("Error: .*2 ", tools.edit_file("a", "x", "y"))
    assert re.match("Error: .*\\.env", tools.write_file(".env", ""))
    assert re.match("Error: .*python, node", tools.run_code("", "ruby"))
    assert "longer timeout" in tools.run_command("sleep 900", timeout=0.05)


def test_a_lost_sandbox_is_raised(tools, local):
    local.close()
    with pytest.raises(ConnectionError):
        tools.list_files()


def test_output_is_plain_and_keeps_both_ends_of_both_streams(tools):
    assert tools.run_command(r"printf '\e[1mbold\e[0m\n1%%\r99%%\r\n\xff\a'; touch made") == (
        "Exit code 0.\nChanged: made\nstdout:\nbold\n99%\n\\xff\\x07"
    )
    text = tools.run_command("seq 9999; { echo first; head -c 9999 /dev/zero; echo last; } >&2; exit 2")
    assert len(text) <= BUDGET
    assert re.fullmatch(r"Exit code 2.*was cut.*stdout:\n1\n.*\n9999\nstderr:\nfirst.*last", text, re.DOTALL)


def test_pages_cover_a_file_exactly(tools, tmp_path):
    lines = [f"line {number} é" for number in range(500)]
    (tmp_path / "a").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    read, offset = [], 1
    while offset:
        page = tools.read_file("a", offset)
        assert len(page) <= BUDGET
        read += re.findall(r"(?m)^\d+\t(.*)", page)
        offset = (more := re.search(r"offset=(\d+)", page)) and int(more[1])
    assert read == lines
    assert tools.read_file("a", 501) == "The file has 500 lines."


def test_every_listing_fits(tools, tmp_path):
    for number in range(200):
        (tmp_path / f"file-{number}").write_text("hit " * 2000)
    for text, advice in [
        (tools.list_files(), "smaller depth"),
        (tools.grep("hit"), "narrow"),
        (tools.read_file("file-1"), "characters cut"),
    ]:
        assert len(text) <= BUDGET
        assert advice in text


def test_a_name_that_is_not_utf8_can_be_sent_to_a_model(tools, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).touch()
    assert tools.list_files() == "caf\\xe9 (0 bytes)"


def test_langchain_takes_them(local, langchain):
    for functions in local.tools(), local.aio.tools():
        tools = {function.__name__: langchain.tool(function, parse_docstring=True) for function in functions}
        for function in functions:
            arguments = tools[function.__name__].args
            assert list(arguments) == list(inspect.signature(function).parameters)
            assert all(schema["description"] and schema["type"] for schema in arguments.values())
        assert tools["run_code"].args["language"]["enum"] == ["python", "node", "go", "bash"]
        assert asyncio.run(tools["run_code"].ainvoke({"code": "print(6 * 7)"})) == "Exit code 0.\nstdout:\n42"


@pytest.mark.usefixtures("langchain")
def test_the_example_agent_against_a_mock_model(tmp_path):
    (tmp_path / "main.py").write_text("print(1 / 0)\n")
    script = [
        ("run_command", {"command": "python3 main.py"}, "ZeroDivisionError"),
        ("edit_file", {"path": "main.py"}, "Error: "),
        ("edit_file", {"path": "main.py", "old": "/ 0", "new": "+ 1"}, "Edited main.py."),
        ("run_command", {"command": "python3 main.py"}, "Exit code 0.\nstdout:\n2"),
    ]
    answers = []

    def model(path, headers, body):
        answers[:] = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        message = {"role": "assistant", "content": f"Done with {len(body['tools'])} tools."}
        if len(answers) < len(script):
            name, arguments, _ = script[len(answers)]
            message["tool_calls"] = [{"id": "call_0", "function": {"name": name, "arguments": json.dumps(arguments)}}]
        return 200, {}, {"choices": [{"message": message}]}

    with support.mock_server(model) as url:
        env = {**os.environ, "MODEL_URL": url, "MODEL_KEY": "mock", "MODEL": "mock", "no_proxy": "127.0.0.1"}
        command = [sys.executable, support.PROJECT / "examples/agent.py", tmp_path, "Fix it"]
        assert subprocess.check_output(command, env=env, text=True) == "Done with 7 tools.\n"
    for answer, (*_, expected) in zip(answers, script, strict=True):
        assert expected in answer
    assert (tmp_path / "main.py").read_text() == "print(1 + 1)\n"


def test_grep_shows_the_match_in_a_long_line(local):
    local.write_file("long", "a" * 5000 + "needle" + "b" * 5000)
    [grep] = [tool for tool in local.tools() if tool.__name__ == "grep"]
    found = grep("needle")
    assert "aneedleb" in found
    assert len(found) < 2000


def test_a_named_charset(tools, tmp_path):
    tools.write_file("f", "目录位置\nn = 1\n", charset="gbk")
    assert "give charset" in tools.read_file("f")
    assert re.match("Error: .*charset", tools.edit_file("f", "n = 1", "n = 1 # 数量"))
    assert tools.edit_file("f", "n = 1", "n = 1 # 数量", charset="gbk") == "Edited f."
    assert (tmp_path / "f").read_bytes() == "目录位置\nn = 1 # 数量\n".encode("gbk")
    assert tools.read_file("f", charset="gbk") == "1\t目录位置\n2\tn = 1 # 数量"
    assert tools.grep("数量", charset="gbk") == "f:2:n = 1 # 数量"
    assert re.match("No matches.\n.*assumed", tools.grep("数量"))
    assert re.match("Error: .*klingon", tools.read_file("f", charset="klingon"))


def test_charset_is_not_sent_to_a_daemon_that_would_ignore_it(local, tmp_path, monkeypatch):
    exchange = Link.exchange

    async def without_features(link, request):
        return {name: value for name, value in (await exchange(link, request)).items() if name != "features"}

    monkeypatch.setattr(Link, "exchange", without_features)
    (tmp_path / "f").write_text("a")
    with pytest.raises(ValueError, match="too old"):
        local.edit_file("f", "a", "b", charset="gbk")
    assert (tmp_path / "f").read_text() == "a"
