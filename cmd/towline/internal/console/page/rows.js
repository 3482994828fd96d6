// The timeline's rows, as data: what the daemon's events add up to.
import { clock, count } from "./ui.js";

const keptRows = 20000;
const keptOutputs = 300;

export const rows = [];
// open has the requests that have not ended, by number.
export const open = new Map();
// troubled has the row for each process that has failed or been stopped but not ended, by its handle.
const troubled = new Map();
const withOutput = new Set();
let serial = 0;
let waiting = [];
let paused = false;
let lost;

// stateOf says how something that has not ended stands. Only a request has a number.
export function stateOf(request) {
  if (lost) return lost;
  if (waiting.includes(request)) return "waiting";
  return paused ? "paused" : "running";
}

export function update(news) {
  const { history = [], missed, events = [], outputs = {}, running } = news;
  lost = news.lost;
  waiting = news.waiting ?? waiting;
  paused = news.status?.paused ?? paused;
  history.forEach(record);
  if (missed) {
    const message = `${count(missed, "event")} from before this point are only in “towline log”.`;
    add({ event: "missed", time: events[0]?.time, message });
  }
  events.forEach(record);
  for (const [request, row] of open) {
    if (outputs[request]) change(row, { output: outputs[request] });
    if (row.state !== stateOf(request)) change(row, { state: stateOf(request) });
    if (running && !running.includes(request)) {
      change(row, { event: "lost", message: "How it ended is in “towline log”." });
      open.delete(request);
    }
  }
  if (rows.length > keptRows) rows.splice(0, rows.length - keptRows);
  for (const oldest of withOutput) {
    if (withOutput.size <= keptOutputs) break;
    withOutput.delete(change(oldest, { output: null }));
  }
}

function record(event) {
  const request = open.get(event.request);
  switch (event.event) {
    case "request":
      return open.set(event.request, add(event));
    case "result":
      open.delete(event.request);
      return keepOutput(request ? change(request, { ...event, time: request.time }) : add(event));
    case "decision":
      return request ? change(request, { decision: event.error ? "" : event.message }) : add(event);
    case "approval":
      return;
    case "restarting":
    case "killed":
    case "ended":
      return recordProcess(event);
    case "started":
      // Numbers start over, and what the last daemon left open will never end.
      for (const row of open.values()) change(row, { state: "stopped" });
      open.clear();
  }
  add(event);
}

// recordProcess gives a run of failures one row, and so too a Stop and the end that it brings.
function recordProcess(event) {
  const earlier = troubled.get(event.proc);
  const continues = event.event === "restarting" ? earlier?.event === "restarting" : earlier?.killed;
  const row = continues ? change(earlier, { ...event, time: earlier.time }) : add(event);
  if (event.event === "killed") row.killed = true;
  if (event.event === "restarting") row.failures = (row.failures ?? 0) + 1;
  if (event.event === "ended") troubled.delete(event.proc);
  else troubled.set(event.proc, row);
  keepOutput(row);
}

const keepOutput = (row) => row.output && withOutput.add(row);

function add(event) {
  const row = { ...event, serial: ++serial, clock: event.time && clock(event.time) };
  rows.push(row);
  return row;
}

// A row that is stale is drawn again, and words are worked out when the filter next needs them.
const change = (row, fields) => Object.assign(row, fields, { stale: true, words: null });
