// What a row of the timeline says, as plain data. The row is drawn from this and the filter
// searches it, so every word on the screen can be found.
import { count, duration } from "./ui.js";

// Shorter names for some operations. Any other is shown under its own.
const operations = {
  "shell.exec": "run",
  "proc.start": "start",
  "shell.open": "shell",
  "changes.list": "changes",
  "changes.diff": "diff",
  "net.dial": "connect",
  "access.request": "access",
  "desktop.start": "desktop",
  "desktop.stop": "desktop",
};
const verbs = {
  killed: "process",
  restarting: "process",
  ended: "process",
  left: "job",
  refused: "rules",
  warning: "warning",
  decision: "approval",
  changes: "changes",
  settings: "settings",
  secret: "secret",
  direct: "path",
  direct_ended: "path",
  direct_failed: "path",
};
const sentences = {
  started: "Towline started",
  stopped: "Towline stopped",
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
  redo: "You redid changes",
  background: "Background processes changed files",
};
// The states of what has not ended, with their tones.
const openStates = {
  running: ["busy", "running"],
  waiting: ["warn", "waits for you"],
  paused: ["idle", "paused"],
  silent: ["idle", "unknown"],
  stopped: ["cut", "interrupted"],
};
// Some failures are no fault of the request.
const endings = { interrupted: ["cut", "interrupted"], canceled: ["idle", "stopped"] };

export const stateTag = (state) => openStates[state];

// describe returns a row's verb, what it is about, its tags as [tone, text] and its notes.
export const describe = (row) => ({
  verb: verb(row),
  what: what(row),
  tags: tags(row).filter(Boolean),
  took: took(row),
  notes: notes(row).filter(Boolean),
});

function verb({ event, op = "" }) {
  if (!["request", "result", "lost"].includes(event)) return verbs[event] ?? "session";
  return operations[op] ?? op.replace(/^(fs|changes|browser|desktop)\./, "");
}

function what(row) {
  if (row.subject) return row.subject;
  if (row.event === "changes") return reasons[row.op] ?? row.op;
  return sentences[row.event] ?? (row.request ? "" : (row.message ?? row.event));
}

const failure = (error) => endings[error] ?? ["bad", error.replaceAll("_", " ")];
const exit = (code) => (code ? ["bad", `failed, exit ${code}`] : ["good", "exit 0"]);

function tags(row) {
  const task = row.task && ["task", row.task];
  switch (row.event) {
    case "refused":
      return [["bad", "refused"]];
    case "direct":
      return [["good", "direct"]];
    case "direct_ended":
      return [["idle", "ended"]];
    case "direct_failed":
      return [["idle", "not used"]];
    case "request":
      return [task, stateTag(row.state)];
    case "left":
      return [task, ["warn", "left running"]];
    case "restarting":
      return [task, ["bad", `failed ${count(row.failures, "time")}, exit ${row.exit_code}`]];
    case "killed":
    case "ended":
    case "result":
      if (row.killed) return [task, ["idle", "you stopped it"]];
      if (row.error) return [task, failure(row.error)];
      if (row.exit_code !== undefined) return [task, exit(row.exit_code)];
      return [task, row.event === "ended" && ["idle", "ended"]];
  }
  return [];
}

const took = (row) => (row.seconds && row.event !== "restarting" ? duration(row.seconds) : "");

// A note has a label in a tone, paths, and other text.
function notes(row) {
  const paths = (tone, label, names, total = names?.length) =>
    total && {
      tone,
      label,
      paths: (names ?? []).slice(0, 4).join(", "),
      text: total > 4 ? `and ${count(total - 4, "other")}` : "",
    };
  const waited = row.waited_seconds >= 0.1 && `waited ${duration(row.waited_seconds)} for you`;
  const explained = row.request || row.subject || row.event === "changes";
  return [
    (row.decision || waited) && { label: row.decision, text: waited },
    paths(row.changes === "committed" ? "good" : "warn", row.changes?.replace("_", " "), row.changed, row.changed_count),
    paths("warn", "held for you", row.held),
    paths("bad", "you changed too", row.conflicts),
    row.rule && { tone: "bad", label: "level", text: row.rule },
    !row.rule && explained && row.message && { label: row.event === "left" && "programs", text: row.message },
  ];
}

// isProblem reports whether a row is a refusal, a failure or a warning.
export const isProblem = (row) =>
  row.event === "warning" || tags(row).some((tag) => tag && (tag[0] === "bad" || tag[0] === "cut"));

// words returns all that the filter looks through, in lower case.
export function words(row) {
  const { verb, what, tags, took, notes } = describe(row);
  const output = Object.values(row.output ?? {}).map((spans) => spans.map((span) => span.text).join(""));
  const noted = notes.flatMap(({ label, paths, text }) => [label, paths, text]);
  return [row.clock, verb, what, tags.map((tag) => tag[1]), took, noted, output, row.op, row.changed]
    .flat()
    .filter(Boolean)
    .join(" ")
    .toLowerCase();
}
