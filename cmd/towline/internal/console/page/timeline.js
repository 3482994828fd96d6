// The list of events. All are kept as data, and only a window of them is drawn.
import { $, count, el } from "./ui.js";
import { onUpdate } from "./feed.js";
import { drawRow, refreshRow } from "./row.js";
import { addView } from "./tabs.js";

const keptRows = 20000,
  keptOutputs = 300,
  step = 150,
  mostDrawn = 600;
const tests = {
  all: () => true,
  commands: (row) => row.command,
  changes: (row) => row.changes || row.held,
  problems: (row) => row.error || row.exit_code || row.event === "refused" || row.event === "warning",
};

const rows = [],
  withOutput = [],
  running = new Map(),
  nodes = new Map();
let serial = 0,
  asked = new Set();
// first is the serial of the first row drawn, or null while following the latest.
let first = null,
  size = step,
  frame,
  lastTop = 0;

function update({ missed, events = [], outputs = {}, running: alive, approvals }) {
  if (missed)
    add({
      event: "missed",
      time: events[0]?.time,
      message: `${count(missed, "event")} from before this point are only in “towline log”.`,
    });
  for (const event of events) record(event);
  for (const [request, row] of running) {
    if (outputs[request]) change(row, { output: outputs[request] });
    if (alive && !alive.includes(request) && !asked.has(request)) {
      change(row, { event: "lost" });
      running.delete(request);
    }
  }
  if (approvals) asked = new Set(approvals.map((approval) => approval.request));
  for (const [request, row] of running)
    if (asked.has(request) !== !!row.asked) change(row, { asked: asked.has(request) });
  if (rows.length > keptRows) rows.splice(0, rows.length - keptRows);
  while (withOutput.length > keptOutputs) change(withOutput.shift(), { output: null });
  frame ??= requestAnimationFrame(draw);
}

function record(event) {
  const row = running.get(event.request);
  if (event.event === "request") running.set(event.request, add(event));
  else if (event.event === "result") {
    running.delete(event.request);
    const ended = row ? change(row, { ...event, time: row.time, asked: false }) : add(event);
    if (ended.output) withOutput.push(ended);
  } else if (event.event === "decision" && row) change(row, { decision: event.error ? "" : event.message });
  else if (event.event !== "approval") add(event);
}

function add(row) {
  row.serial = ++serial;
  rows.push(row);
  return row;
}

const change = (row, fields) => Object.assign(row, fields, { stale: true });

function matching() {
  const test = tests[$("show").value],
    text = $("search").value.trim().toLowerCase();
  return rows.filter(
    (row) =>
      test(row) &&
      (!text || [row.op, row.subject, row.task, row.changed, row.error].join(" ").toLowerCase().includes(text)),
  );
}

function draw() {
  frame = null;
  if ($("timeline").hidden) return;
  const all = matching();
  const start =
    first === null
      ? Math.max(0, all.length - size)
      : Math.max(
          0,
          all.findIndex((row) => row.serial >= first),
        );
  const visible = all.slice(start, start + size),
    wanted = new Set(visible);
  for (const [row, node] of nodes) {
    if (wanted.has(row)) continue;
    node.remove();
    nodes.delete(row);
  }
  let next = $("rows").firstChild;
  for (const row of visible) {
    if (nodes.has(row)) next = nodes.get(row).nextSibling;
    else nodes.set(row, $("rows").insertBefore(drawRow(row), next));
    if (row.stale) refreshRow(nodes.get(row), row);
  }
  $("earlier").hidden = start === 0;
  $("later").hidden = start + size >= all.length;
  $("latest").hidden = first === null;
  $("total").textContent =
    all.length === rows.length ? count(rows.length, "event") : `${all.length} of ${count(rows.length, "event")}`;
  drawEmpty(all);
  if (first === null) toEnd();
}

function drawEmpty(all) {
  const filtered = $("show").value !== "all" || $("search").value !== "";
  $("no-rows").hidden = filtered ? all.length > 0 : rows.some((row) => row.request);
  $("no-rows").replaceChildren(
    ...(filtered
      ? [el("h2", "Nothing matches")]
      : [
          el("h2", "Waiting for the agent"),
          el("p", "Give it the pairing from “towline up”. Each command and file operation appears here as it happens."),
        ]),
  );
}

function toEnd() {
  $("scroller").scrollTop = $("scroller").scrollHeight;
  lastTop = $("scroller").scrollTop;
}

function show() {
  first = null;
  size = step;
  draw();
}

const firstDrawn = () => Math.min(...[...nodes.keys()].map((row) => row.serial));

// move slides the window, and keeps the rows that stay where they are on the screen.
function move(by) {
  const all = matching(),
    anchor = by < 0 ? $("rows").firstChild : $("rows").lastChild,
    top = anchor.getBoundingClientRect().top;
  const at = all.findIndex((row) => row.serial >= firstDrawn()),
    grown = Math.min(size + step, mostDrawn);
  first = all[Math.max(0, Math.min(all.length - 1, by < 0 ? at - step : at + size + step - grown))].serial;
  size = grown;
  draw();
  $("scroller").scrollTop += anchor.getBoundingClientRect().top - top;
}

$("scroller").onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = $("scroller");
  const atEnd = scrollHeight - scrollTop - clientHeight < 24;
  if (first === null && scrollTop < lastTop && !atEnd) [first, size] = [firstDrawn(), size + step];
  else if (atEnd && $("later").hidden && first !== null) [first, size] = [null, step];
  lastTop = scrollTop;
  $("latest").hidden = first === null;
};
$("earlier").onclick = () => move(-1);
$("later").onclick = () => move(1);
$("latest").onclick = $("show").onchange = $("search").oninput = show;
new ResizeObserver(() => first === null && toEnd()).observe($("scroller"));

addView({ name: "timeline", title: "Timeline", show });
onUpdate(update);
