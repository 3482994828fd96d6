// Drives a --plain daemon with Supabase's own client and the documented requests.
import assert from "node:assert/strict";
import { RealtimeClient } from "@supabase/realtime-js";
import WebSocket from "ws";

const { URL, KEY, SESSION, VSN } = process.env;
const client = new RealtimeClient(URL.replace("http", "ws") + "/realtime/v1", {
  vsn: VSN,
  transport: WebSocket,
  params: { apikey: KEY },
  timeout: 60_000,
});
const waiting = new Map();
const channel = client
  .channel(`sandbox:${SESSION}`)
  .on("broadcast", { event: "result" }, ({ payload }) => waiting.get(payload.id)(payload));
assert.equal(await new Promise((resolve) => channel.subscribe(resolve)), "SUBSCRIBED");
setTimeout(() => assert.fail("the daemon did not answer"), 120_000);

async function expect(request, fields) {
  const result = await new Promise((resolve) => {
    waiting.set(request.id, resolve);
    channel.send({ type: "broadcast", event: "request", payload: request });
  });
  assert.deepEqual(result, { ...result, type: "result", id: request.id, ...fields });
  return result;
}

await expect({ type: "fs.read", id: "req_1", path: "/workspace/main.py" }, { ok: true, content: "import os\n" });
await expect({ type: "fs.write", id: "req_2", path: "/workspace/main.py", content: "print('Hello')\n" }, { ok: true });
const { entries } = await expect({ type: "fs.list", id: "req_3", path: "/workspace" }, { ok: true });
assert.deepEqual(entries.map((entry) => entry.name), ["main.py"]);
await expect(
  { type: "shell.exec", id: "req_4", cmd: "python main.py", timeout: 30 },
  { ok: true, stdout: "Hello\n", stderr: "", exit_code: 0 },
);
await expect({ type: "shell.exec", id: "req_5", cmd: "sleep 600", timeout: 0.1 }, { ok: false, error: "timeout" });
await expect({ type: "fs.explode", id: "req_6" }, { ok: false, error: "unknown_type" });
console.log("all answered");
process.exit(0);
