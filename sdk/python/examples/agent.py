"""A coding agent for any chat-completions API with tool calls.

    MODEL_URL=https://…/v1 MODEL_KEY=… MODEL=… python agent.py ./project "Make the tests pass"

It needs langchain-core, for the tools' schemas and for checking their arguments.
It has been tested only against a local mock of that API, never with a real model.
"""

import base64
import json
import os
import sys
import urllib.request

from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from towline import Sandbox, ToolResult

MAX_TURNS = 50


def ask(messages, tools):
    body = {"model": os.environ["MODEL"], "messages": messages, "tools": list(map(convert_to_openai_tool, tools))}
    headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{os.environ['MODEL_URL']}/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=600) as response:
        return json.load(response)["choices"][0]["message"]


def use(tools, name, arguments):
    if name not in tools:
        return f"Error: the tools are {', '.join(tools)}"
    try:
        return tools[name].invoke(json.loads(arguments))
    except ValueError as error:  # the arguments are not JSON, or do not fit the schema
        return f"Error: {error}"


def work(sandbox, goal):
    tools = {function.__name__: tool(function, parse_docstring=True) for function in sandbox.tools()}
    messages = [{"role": "user", "content": goal}]
    for _ in range(MAX_TURNS):
        reply = ask(messages, tools.values())
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        pictures = []
        for call in reply["tool_calls"]:
            answer = use(tools, call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})
            if isinstance(answer, ToolResult) and answer.image:
                url = f"data:{answer.media_type};base64,{base64.b64encode(answer.image).decode()}"
                pictures.append({"type": "image_url", "image_url": {"url": url}})
        if pictures:  # which this API does not take in a tool's message
            messages.append({"role": "user", "content": pictures})
    sys.exit(f"The model had not finished after {MAX_TURNS} turns.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: agent.py FOLDER GOAL")
    with Sandbox.from_local(sys.argv[1]) as sandbox:
        print(work(sandbox, sys.argv[2]))
