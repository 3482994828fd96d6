// The strip under the timeline, which has a Stop for all that is alive: background processes, jobs
// that commands left, open shells, and the running requests whose rows are out of sight.
import { $, button, call, clock, count, el, folded, marked } from "./ui.js";
import { stateTag } from "./describe.js";
import { showOutput } from "./output.js";
import { drawTag, stopButton } from "./row.js";
import { stateOf } from "./rows.js";

const drawn = new Map();

// draw takes the processes of the daemon's status, and rows of the timeline.
export function draw(processes, requests) {
  const alive = new Map([
    ...processes.filter((process) => process.running).map((process) => [process.proc, process]),
    ...requests.map((row) => [row.request, row]),
  ]);
  if (stateOf() === "stopped") alive.clear();
  for (const [key, node] of drawn) {
    if (alive.has(key)) continue;
    node.remove();
    drawn.delete(key);
  }
  for (const [key, item] of alive) {
    const drawItem = item.request ? drawRequest : drawProcess;
    if (!drawn.has(key)) drawn.set(key, $("processes").appendChild(drawItem(item)));
    const tags = tagsOf(item);
    const holder = drawn.get(key).querySelector(".tags");
    if (holder.said !== String(tags)) holder.replaceChildren(...tags.map(drawTag));
    holder.said = String(tags);
  }
}

// A narrow screen shows only the last tag.
function tagsOf({ request, restarts, restarting }) {
  const state = stateOf(request);
  const now = restarting && state === "running" ? ["bad", "failed, restarting"] : stateTag(state);
  return restarts ? [["warn", count(restarts, "restart")], now] : [now];
}

const heading = (kind, name, time) => [
  el("span.verb", kind),
  Object.assign(el("span.name", marked(name)), { title: name }),
  el("span.quiet.wide", `since ${clock(time)}`),
  el("span.tags"),
];

const entry = (body, stop) => el("li.column.entry", body, el("div.actions", stop));

function drawRequest(row) {
  const body = el("div.plain", ...heading(row.lasts ? "run" : "request", row.subject ?? row.op, row.time));
  return entry(body, stopButton(row));
}

function drawProcess({ proc, cmd, left, started }) {
  const stop = button(".small.danger", "Stop", () => call("kill", { process: proc }));
  if (left) return entry(el("div.plain", ...heading("job", cmd ? `${left}, left by: ${cmd}` : left, started)), stop);
  if (proc.startsWith("sh_")) return entry(el("div.plain", ...heading("shell", cmd, started)), stop);
  const details = folded("", el("summary", ...heading("process", cmd, started)), async () => {
    const box = el("div.output");
    const poll = async () => {
      if (details.open && !document.hidden) showOutput(box, await call("output", { process: proc }).catch(() => ({})));
      if (details.isConnected) setTimeout(poll, 500);
    };
    await poll();
    return box;
  });
  return entry(details, stop);
}
