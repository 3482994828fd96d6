// Drives the relay with Supabase's own client, on both wire versions at once.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { RealtimeClient } from "@supabase/realtime-js";
import WebSocket from "ws";

const { RELAY_URL, RELAY_KEY, RELAY_TOKEN } = process.env;

async function join(vsn, config, { key = RELAY_KEY, token } = {}) {
  const url = RELAY_URL.replace("http", "ws") + "/realtime/v1";
  const client = new RealtimeClient(url, { vsn, transport: WebSocket, params: { apikey: key }, timeout: 60_000 });
  if (token) await client.setAuth(token);
  const heard = [];
  const channel = client
    .channel("room", { config })
    .on("broadcast", { event: "*" }, ({ event, payload }) => heard.push([event, payload]))
    .on("presence", { event: "sync" }, () => {});
  const status = await new Promise((resolve) => channel.subscribe(resolve));
  const send = (event, payload) => channel.send({ type: "broadcast", event, payload });
  return { channel, heard, status, send };
}

async function until(done) {
  while (!done()) await sleep(5);
}

const old = await join("1.0.0", { broadcast: { ack: true }, presence: { key: "old" } });
const current = await join("2.0.0", { broadcast: { ack: true, self: true }, presence: { key: "current" } });
const insider = await join("2.0.0", { private: true, broadcast: { ack: true, self: true } }, { token: RELAY_TOKEN });
assert.deepEqual([old.status, current.status, insider.status], ["SUBSCRIBED", "SUBSCRIBED", "SUBSCRIBED"]);

const bytes = new Uint8Array([0, 1, 254, 255]).buffer;
assert.equal(await insider.send("private", {}), "ok");
assert.equal(await old.send("text", { path: "é" }), "ok");
assert.equal(await current.send("bytes", bytes), "ok");
assert.equal(await current.send("huge", new ArrayBuffer(300_000)), "error");
assert.equal(await current.send("json", { n: 1 }), "ok");
assert.equal(await insider.send("private", {}), "ok");
await until(() => old.heard.length > 0);
assert.deepEqual(old.heard, [["json", { n: 1 }]]);
assert.deepEqual(current.heard, [["text", { path: "é" }], ["bytes", bytes], ["json", { n: 1 }]]);
assert.deepEqual(insider.heard, [["private", {}], ["private", {}]]);

assert.equal(await old.channel.track({ os: "linux" }), "ok");
assert.equal(await current.channel.track({ os: "mac" }), "ok");
await until(() => current.channel.presenceState().old?.[0].os === "linux");
await until(() => old.channel.presenceState().current?.[0].os === "mac");
assert.equal(await old.channel.unsubscribe(), "ok");
await until(() => !current.channel.presenceState().old);

assert.equal((await join("2.0.0", { private: true })).status, "CHANNEL_ERROR");
assert.equal((await join("2.0.0", {}, { key: "another key" })).status, "CHANNEL_ERROR");
process.exit(0);
