// One row of the timeline.
import { button, call, clock, count, duration, el, marked, showOutput } from "./ui.js";

// Shorter names for some operations. Any other is shown under its own.
const verbs = {
  "shell.exec": "run",
  "proc.start": "start",
  "shell.open": "shell",
  "changes.list": "changes",
  "changes.diff": "diff",
  "net.dial": "connect",
};
const sentences = {
  online: "Connected to the channel",
  paused: "You paused the session",
  resumed: "You resumed the session",
  revoked: "You revoked the pairing",
  unpaired: "The agent's server ended the pairing",
};
const reasons = {
  apply: "You applied changes",
  discard: "You discarded changes",
  undo: "You undid changes",
  background: "Background processes changed files",
};

export function drawRow(row) {
  const node = el("li.row");
  node.append(
    el("time", row.time && clock(row.time)),
    el("span.verb", verb(row)),
    el("div.what", what(row)),
    el("div.outcome"),
    el("div.below"),
  );
  refreshRow(node, row);
  return node;
}

function verb({ event, op = "" }) {
  if (event === "request" || event === "result" || event === "lost")
    return verbs[op] ?? op.replace(/^(fs|changes)\./, "");
  return (
    { killed: "you killed", refused: "rules", warning: "warning", decision: "approval", changes: "changes" }[event] ??
    "session"
  );
}

function what(row) {
  if (row.subject) return el("span.mono", marked(row.subject));
  if (row.event === "changes") return reasons[row.op] ?? row.op;
  return sentences[row.event] ?? (row.request ? "" : (row.message ?? row.event));
}

export function refreshRow(node, row) {
  row.stale = false;
  const [outcome, below] = [...node.children].slice(3);
  const bad = row.error || row.event === "refused";
  node.className = "row";
  if (bad) node.classList.add("bad");
  else if (row.event === "warning" || row.event === "offline") node.classList.add("warn");
  if (row.lasts) node.classList.add("command");
  // Output arrives ten times a second, and must not take the focus from Stop.
  const state = `${row.event} ${!!row.asked} ${row.decision}`;
  if (node.dataset.state !== state) {
    node.dataset.state = state;
    outcome.replaceChildren(...tags(row).filter(Boolean));
    below.querySelectorAll(".note").forEach((note) => note.remove());
    below.append(...notes(row).filter(Boolean));
  }
  let box = below.querySelector(".output");
  if (!row.output?.stdout && !row.output?.stderr) return box?.remove();
  if (!box) {
    box = el("div.output");
    below.prepend(box);
  }
  showOutput(box, row.output);
}

function tags(row) {
  const task = row.task && el("span.tag.task", row.task);
  switch (row.event) {
    case "refused":
      return [el("span.tag.bad", "refused")];
    case "request":
      if (row.asked) return [task, el("span.tag.warn", "waits for you")];
      return [
        task,
        el("span.tag.busy", "running"),
        button(".small.danger.stop", "Stop", () => call("stop", { request: row.request })),
      ];
    case "result":
      return [
        task,
        row.error && el("span.tag.bad", row.error.replace("_", " ")),
        row.exit_code !== undefined && el(`span.tag.${row.exit_code ? "warn" : "good"}`, `exit ${row.exit_code}`),
        el("span.took", duration(row.seconds ?? 0)),
      ];
  }
  return [];
}

function notes(row) {
  const paths = (tone, label, names, total = names?.length) =>
    total &&
    el(
      "p.note",
      el(`b.${tone}`, label),
      " ",
      el("span.mono", marked((names ?? []).slice(0, 4).join(", "))),
      total > 4 && ` and ${count(total - 4, "other")}`,
    );
  const landed = row.changes === "committed";
  return [
    row.decision && el("p.note", el("b", row.decision)),
    paths(landed ? "good" : "warn", row.changes?.replace("_", " "), row.changed, row.changed_count),
    paths("warn", "held for you", row.held),
    paths("bad", "you changed too", row.conflicts),
    row.rule && el("p.note", el("b.bad", "level"), ` ${row.rule}`),
    !row.rule && (row.request || row.subject || row.event === "changes") && row.message && el("p.note", row.message),
  ];
}
