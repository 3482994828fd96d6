// One row of the timeline.
import { button, call, el, marked } from "./ui.js";
import { describe } from "./describe.js";
import { showOutput } from "./output.js";
import { showPairing } from "./pairing.js";

export function drawRow(row) {
  const { verb, what } = describe(row);
  const node = el(
    "li.row",
    Object.assign(el("time", row.clock), { title: row.time ? new Date(row.time).toLocaleString() : "" }),
    Object.assign(el("span.verb", verb), { title: row.op ?? "" }),
    el("div.what", row.subject ? el("span.mono", marked(what)) : what),
    el("div.outcome"),
    el("div.below"),
  );
  refreshRow(node, row);
  return node;
}

export const drawTag = ([tone, text]) => el(`span.tag.${tone}`, text);

export const canStop = (row) => row.event === "request" && row.state !== "stopped";

export const stopButton = (row) => button(".small.danger.stop", "Stop", () => call("stop", { request: row.request }));

export function refreshRow(node, row) {
  row.stale = false;
  const [outcome, below] = [...node.children].slice(3);
  const { tags, took, notes } = describe(row);
  node.classList.toggle("bad", tags.some(([tone]) => tone === "bad"));
  node.classList.toggle("warn", row.event === "warning" || row.event === "offline");
  node.classList.toggle("command", !!row.lasts);
  node.classList.toggle("boundary", row.event === "started");
  // Output arrives ten times a second, and must not take the focus from Stop.
  const said = JSON.stringify([tags, took, notes]);
  if (node.said !== said) {
    node.said = said;
    outcome.replaceChildren(...tags.map(drawTag));
    if (canStop(row)) outcome.append(stopButton(row));
    if (took) outcome.append(el("span.took", took));
    if (row.event === "revoked") outcome.append(button(".small.pairing", "Show the pairing", showPairing));
    if (row.event === "started") outcome.append(el("span.took", new Date(row.time).toDateString()));
    below.querySelectorAll(".note").forEach((note) => note.remove());
    below.append(...notes.map(drawNote));
  }
  if (row.screenshot && !below.querySelector(".screenshot")) below.prepend(drawScreenshot(row));
  let box = below.querySelector(".output");
  if (!row.output?.stdout && !row.output?.stderr) return box?.remove();
  if (!box) {
    box = el("div.output");
    below.prepend(box);
  }
  showOutput(box, row.output);
}

const drawNote = ({ tone = "plain", label, paths, text }) =>
  el("p.note", label && el(`b.${tone}`, label), " ", paths && el("span.mono", marked(paths)), " ", text);

function drawScreenshot(row) {
  const address = `api/screenshot/${row.request}`;
  const image = Object.assign(el("img"), { src: address, alt: "The screenshot that the agent took", loading: "lazy" });
  const link = Object.assign(el("a.screenshot", image), { href: address, target: "_blank" });
  image.onerror = () => link.replaceWith(el("p.screenshot.quiet", "The screenshot is no longer kept."));
  return link;
}
