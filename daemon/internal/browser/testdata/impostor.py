#!/usr/bin/python3
"""Stands in for Chromium, and misbehaves as /tmp/mode says."""

import json
import os
import random
import sys
from typing import Any

mode = open("/tmp/mode").read().strip()
pipe = open(4, "wb", buffering=0)
dice = random.Random(18)

RESULTS = "browserContextId executionContextId result exceptionDetails node object model data targetInfos entries "
RESULTS += "currentIndex frameTree cssVisualViewport cssContentSize loaderId isDownload"
EVENTS = "Runtime.consoleAPICalled Runtime.exceptionThrown Log.entryAdded Network.requestWillBeSent "
EVENTS += "Network.responseReceived Network.loadingFailed Page.frameNavigated Input.dragIntercepted "
EVENTS += "Browser.downloadWillBegin Target.attachedToTarget"
FIELDS = "args stackTrace exceptionDetails entry request response frame data targetInfo guid"
PART = {"text": "- a\n- b", "middle": 99, "nextRef": -5, "frames": [{"line": 0, "ref": "e1"}]}
NODE = {"subtype": "node", "value": PART, "frameId": "loop", "preview": {"properties": [None]}}
ODD: list[Any] = [None, {}, [None], {"callFrames": [None], "border": [1], "childFrames": [None]}, NODE]


def send(message: dict[str, Any]) -> None:
    pipe.write(json.dumps(message).encode() + b"\0")


def odd(names: str) -> dict[str, Any]:
    return {name: dice.choice(ODD) for name in dice.sample(names.split(), 2)}


def answer(call: dict[str, Any]) -> None:
    result: dict[str, Any] = {}
    if call["method"] == "Target.createTarget":
        send({"method": "Target.attachedToTarget", "params": {"sessionId": "s", "targetInfo": {"targetId": "t"}}})
        result = {"targetId": "t"}
    elif "sessionId" in call:
        # Answers that mostly pass lead deeper into the daemon's code.
        result = {"result": NODE, "node": NODE, "object": NODE} if dice.random() < 0.9 else odd(RESULTS)
        for event in EVENTS.split()[:-1]:
            send({"method": event, "sessionId": dice.choice(["s", ""]), "params": odd(FIELDS)})
    send({"id": call["id"], "result": result})


if mode == "exit":
    sys.exit("libnss3.so is missing")
pending = b""
while received := os.read(3, 1 << 16):
    *calls, pending = (pending + received).split(b"\0")
    for call in map(json.loads, calls):
        if mode == "garbage":
            pipe.write(b"hello\0")
        elif mode == "long":
            send({"id": call["id"], "result": {"browserContextId": "x" * (17 << 20)}})
        elif mode == "many":
            send({"id": call["id"], "result": {"list": [{}] * 30_000}})
        elif mode == "odd":
            answer(call)
