import asyncio
import base64
import importlib.util
import inspect
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import support

from towline import Sandbox
from towline._link import Link

Message = dict[str, Any]

BUDGET = 1000
RELEASED = ["run_command", "run_code", "read_file", "write_file", "edit_file", "list_files", "grep"]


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
    assert re.match("Error .*absent", tools.read_file("absent"))
    assert re.match("Error.*not text", tools.read_file("image"))
    assert re.match("Error .*2 ", tools.edit_file("a", "x", "y"))
    assert re.match("Error .*\\.env", tools.write_file(".env", ""))
    assert re.match("Error: .*python, node", tools.run_code("", "ruby"))
    assert re.match("Error: .*'new'", tools.edit_file("a", "x"))
    assert re.match("Error: .*surrogate", tools.write_file("a", "\ud800"))
    late = tools.run_command("sleep 900", timeout=0.05)
    assert late.is_error
    assert "timeout" in late


def test_a_lost_sandbox_is_raised(tools, local):
    local.close()
    with pytest.raises(ConnectionError):
        tools.list_files()


def over_mcp(folder: Path, *requests: tuple[str, Message]) -> list[Message]:
    """Return what `towline mcp` answers."""
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [os.environ["TOWLINE_BINARY"], "mcp", f"--local={folder}", "--tools=core,browser"]
    results = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for number, (method, params) in enumerate([("initialize", greeting), *requests]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            results.append(json.loads(server.stdout.readline())["result"])
    return results[1:]


FILES = {"a.txt": "one\ntwo \x1b[1m\n", "sub/b.txt": "two\n", "dot.png": support.PNG}
CALLS = [
    ("read_file", {"path": "a.txt", "offset": 2}),
    ("read_file", {"path": "absent"}),
    ("read_file", {"path": "dot.png"}),
    ("read_files", {"paths": ["a.txt", "sub/b.txt"]}),
    ("grep", {"pattern": "two", "context": 1}),
    ("list_dir", {"depth": 2}),
    ("shell_exec", {"cmd": "cat a.txt; echo é >&2; exit 3"}),
]


@pytest.fixture(scope="module")
def from_go(tmp_path_factory: pytest.TempPathFactory) -> list[Message]:
    """The list of tools, and then the result of each of CALLS."""
    folder = tmp_path_factory.mktemp("mcp")
    with Sandbox.from_local(folder) as sandbox:
        for name, content in FILES.items():
            sandbox.write_file(name, content)
        calls = [("tools/call", {"name": name, "arguments": arguments}) for name, arguments in CALLS]
        return over_mcp(folder, ("tools/list", {}), *calls)


def make_older(sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch) -> None:
    """Have the other side pass the tools' requests to its daemon, which knows none, as the first release does."""
    transport = sandbox.aio._link._transport
    send = transport._send
    monkeypatch.setattr(transport, "_send", lambda id, line: send(id, line.replace(b'"tools.', b'"unknown.')))


@pytest.mark.parametrize("older", [False, True], ids=["current", "older"])
@pytest.mark.parametrize("way", ["from_local", "create"], indirect=True)
def test_the_tools_and_their_text_are_those_of_go(
    way: str, arguments: Callable[[], list[str]], older: bool, from_go: list[Message], monkeypatch: pytest.MonkeyPatch
) -> None:
    listing, *results = from_go
    with getattr(Sandbox, way)(*arguments()) as sandbox:
        if older:
            make_older(sandbox, monkeypatch)
        tools = {tool.__name__: tool for tool in sandbox.tools(groups=["core", "browser"])}
        assert bool(support.processes("--upstream\0")) == older
        assert list(tools)[:7] == RELEASED
        assert set(tools) == {*RELEASED, *(tool["name"] for tool in listing["tools"])}
        for tool in listing["tools"]:
            assert tools[tool["name"]].__doc__.startswith(tool["description"])
            assert set(inspect.signature(tools[tool["name"]]).parameters) == set(tool["inputSchema"]["properties"])
        for name, content in FILES.items():
            sandbox.write_file(name, content)
        for (name, given), expected in zip(CALLS, results, strict=True):
            result = tools[name](**given)
            # Instructions that a slow daemon gave late come as further text.
            text, pictures = expected["content"][0], [part for part in expected["content"] if part["type"] == "image"]
            assert (result, result.is_error) == (text["text"], expected.get("isError", False))
            shown = [(result.media_type, base64.b64encode(result.image).decode())] if result.image else []
            assert shown == [(picture["mimeType"], picture["data"]) for picture in pictures]
        assert tools["read_file"]("dot.png").image == support.PNG
        assert "Saved" in tools["run_code"]("open('made', 'w')")
        assert sandbox.call("changes.list")["commits"][0]["task"] == sandbox.task
        asyncio.run(cancel_a_tool(sandbox))
    assert not support.processes("--upstream\0")


async def cancel_a_tool(sandbox: Sandbox) -> None:
    sleep = support.Sleep()
    call = asyncio.create_task(sandbox.aio.call_tool("shell_exec", {"cmd": sleep.command}))
    await asyncio.to_thread(sleep.wait_until_running)
    call.cancel()
    await asyncio.wait([call])
    sleep.wait_until_gone()


def test_a_tool_that_waits_can_be_canceled(sandbox: Sandbox) -> None:
    link = sandbox.aio._link
    with sandbox.start("cat") as process:
        call = link.send({"type": "tools.call", "name": "process_read", "input": {"process": process.id, "wait": 300}})
        support.eventually(lambda: link.cancel(call.id) or call.done())


ADDED_TOOL = """package tools

import "context"

type greetInput struct {
    From  string `arg:"from,required" doc:"Who greets."`
    Times int    `arg:"times" doc:"How often."`
}

func init() {
    greet := func(r *run, _ context.Context, in greetInput) error {
        r.say("%d from %s", in.Times, in.From)
        return nil
    }
    definitions = append(definitions, define(Tool{Name: "greet", Description: "Say hello."}, greet))
}
"""


def test_a_tool_that_is_added_in_go_appears(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    repository = support.PROJECT.parents[1]
    source, overlay, binary, folder = (tmp_path / name for name in ("greet.go", "overlay", "towline", "folder"))
    source.write_text(ADDED_TOOL)
    overlay.write_text(json.dumps({"Replace": {str(repository / "agentlink/tools/greet.go"): str(source)}}))
    command = ["go", "build", "-trimpath", "-ldflags=-s -w", f"-overlay={overlay}", "-o", binary, "./cmd/towline"]
    subprocess.run(command, cwd=repository, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    monkeypatch.setenv("TOWLINE_BINARY", str(binary))
    folder.mkdir()
    with Sandbox.from_local(folder) as sandbox:
        [greet] = [tool for tool in sandbox.tools() if tool.__name__ == "greet"]
        assert str(inspect.signature(greet)) == "(from_: str, *, times: int = 0) -> str"
        assert greet.__doc__ == "Say hello.\n\nArgs:\n    from_: Who greets.\n    times: How often."
        assert greet("Ann", times=2) == "2 from Ann"


def test_definitions_come_in_each_form(local: Sandbox) -> None:
    def schema(form: str | None) -> Message:
        return next(tool["schema"] for tool in local.tool_definitions(form=form) if tool["name"] == "read_file")

    assert schema(None)["required"] == ["path"]
    assert set(schema("strict")["required"]) == set(schema(None)["properties"])
    assert "additionalProperties" not in schema("gemini")
    with pytest.raises(ValueError, match="strict or gemini"):
        schema("other")
    with pytest.raises(ValueError, match="no group"):
        local.tools(groups=["other"])


def test_every_result_fits(tools, tmp_path):
    for number in range(200):
        (tmp_path / f"file-{number}").write_text("hit " * 2000)
    for text in tools.list_files(), tools.grep("hit"), tools.read_file("file-1"), tools.run_command("seq 9999"):
        assert BUDGET / 4 < len(text) <= BUDGET


def test_langchain_takes_them(local, langchain):
    for functions in local.tools(), local.aio.tools():
        tools = {function.__name__: langchain.tool(function, parse_docstring=True) for function in functions}
        for function in functions:
            arguments = tools[function.__name__].args
            assert list(arguments) == list(inspect.signature(function).parameters)
            assert all(schema["description"] and schema["type"] for schema in arguments.values())
        assert tools["run_code"].args["language"]["enum"] == ["python", "node", "go", "bash"]
        assert asyncio.run(tools["run_code"].ainvoke({"code": "print(6 * 7)"})) == "42\n[exit code 0]"


@pytest.mark.usefixtures("langchain")
def test_the_example_agent_against_a_mock_model(tmp_path):
    (tmp_path / "main.py").write_text("print(1 / 0)\n")
    (tmp_path / "dot.png").write_bytes(support.PNG)
    script = [
        ("run_command", {"command": "python3 main.py"}, "ZeroDivisionError"),
        ("edit_file", {"path": "main.py"}, "Error: "),
        ("edit_file", {"path": "main.py", "old": "/ 0", "new": "+ 1"}, "Replaced 1 occurrence"),
        ("read_file", {"path": "dot.png"}, "dot.png"),
        ("run_command", {"command": "python3 main.py"}, "2\n[exit code 0]"),
    ]
    answers = []

    def model(path, headers, body):
        answers[:] = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        message = {"role": "assistant", "content": f"I saw {json.dumps(body).count('data:image/png;base64,')} picture."}
        if len(answers) < len(script):
            name, arguments, _ = script[len(answers)]
            message["tool_calls"] = [{"id": "call_0", "function": {"name": name, "arguments": json.dumps(arguments)}}]
        return 200, {}, {"choices": [{"message": message}]}

    with support.mock_server(model) as url:
        env = {**os.environ, "MODEL_URL": url, "MODEL_KEY": "mock", "MODEL": "mock", "no_proxy": "127.0.0.1"}
        command = [sys.executable, support.PROJECT / "examples/agent.py", tmp_path, "Fix it"]
        assert subprocess.check_output(command, env=env, text=True) == "I saw 1 picture.\n"
    for answer, (*_, expected) in zip(answers, script, strict=True):
        assert expected in answer
    assert (tmp_path / "main.py").read_text() == "print(1 + 1)\n"


def test_a_named_charset(tools, tmp_path):
    tools.write_file("f", "目录位置\nn = 1\n", charset="gbk")
    assert "Replaced 1" in tools.edit_file("f", "n = 1", "n = 1 # 数量", charset="gbk")
    assert (tmp_path / "f").read_bytes() == "目录位置\nn = 1 # 数量\n".encode("gbk")


def test_charset_is_not_sent_to_a_daemon_that_would_ignore_it(local, tmp_path, monkeypatch):
    exchange = Link.exchange

    async def without_features(link, request):
        return {name: value for name, value in (await exchange(link, request)).items() if name != "features"}

    monkeypatch.setattr(Link, "exchange", without_features)
    (tmp_path / "f").write_text("a")
    with pytest.raises(ValueError, match="too old"):
        local.edit_file("f", "a", "b", charset="gbk")
    assert (tmp_path / "f").read_text() == "a"


def test_a_call_that_outlasts_max_wait_goes_on(sandbox, here):
    assert re.search("within 2s.*Network: none", sandbox.tool_instructions(max_wait=2), re.DOTALL)
    tools = {tool.__name__: tool for tool in sandbox.tools(max_wait=2)}
    early = tools["run_command"](f"until [ -e {here} ]; do sleep 0.05; done; echo finished")
    name = re.search('process "(call_.+?)"', early)
    assert name, early
    sandbox.write_file(here, "")
    while "goes on" in (result := tools["process_read"](name[1])):
        pass
    assert "finished\n[exit code 0]" in result
    with pytest.raises(ValueError, match="max_wait"):
        sandbox.tools(max_wait=0)
