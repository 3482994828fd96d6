// The list of rows. Only a window of them is drawn.
import { $, count, el } from "./ui.js";
import { isProblem, words } from "./describe.js";
import { onUpdate } from "./feed.js";
import * as strip from "./processes.js";
import { canStop, drawRow, refreshRow } from "./row.js";
import { open, rows, update } from "./rows.js";
import { addView } from "./tabs.js";

const step = 150,
  mostDrawn = 600;
const tests = {
  all: () => true,
  commands: (row) => row.command || row.proc,
  changes: (row) => row.changes || row.held,
  problems: isProblem,
};

const nodes = new Map();
// first is the serial of the first row drawn, or null while following the latest.
let first = null,
  size = step,
  frame,
  lastTop = 0,
  processes = [];

function matching() {
  const test = tests[$("show").value],
    wanted = $("search").value.toLowerCase().match(/\S+/g) ?? [];
  return rows.filter((row) => test(row) && wanted.every((word) => (row.words ??= words(row)).includes(word)));
}

function inSight(row) {
  const stop = nodes.get(row)?.querySelector(".stop")?.getBoundingClientRect();
  const list = $("scroller").getBoundingClientRect();
  return stop && stop.top >= list.top && stop.bottom <= list.bottom;
}

// A request that has only just begun is left out, or the strip would flicker under a busy agent.
function drawStrip() {
  const lasting = (row) => Date.now() - new Date(row.time) > 1000;
  strip.draw(processes, [...open.values()].filter((row) => canStop(row) && lasting(row) && !inSight(row)));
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
  drawStrip();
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
  // Text that the owner is selecting must not run away.
  if (!getSelection().isCollapsed && $("rows").contains(getSelection().anchorNode)) return;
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
  drawStrip();
};
$("earlier").onclick = () => move(-1);
$("later").onclick = () => move(1);
$("latest").onclick = $("show").onchange = $("search").oninput = show;
const resized = new ResizeObserver(() => first === null && toEnd());
resized.observe($("scroller"));
resized.observe($("rows"));

addView({ name: "timeline", title: "Timeline", show });
onUpdate((news) => {
  update(news);
  if (news.status) processes = news.status.processes ?? [];
  frame ??= requestAnimationFrame(draw);
});
