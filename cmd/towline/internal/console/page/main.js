// The header and the keys, and the start of the page.
import "./ports.js";
import { $, ask, call, duration, el, number, onPress } from "./ui.js";
import { connect, onUpdate } from "./feed.js";
import { focusTab, select } from "./tabs.js";
import * as approvals from "./approvals.js";
import { showPairing } from "./pairing.js";
import * as warnings from "./warnings.js";
import "./views.js";

let status,
  waiting = 0,
  lost;

const filter = () => document.querySelector("main > :not([hidden]) input[type=search]");

// No key decides anything: shortcuts only move the focus.
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  if (focusTab(event.key - 1)) return event.preventDefault();
  if (event.key === "a") $("asked").focus();
  else if (event.key === "/") {
    if (!filter()) select("timeline");
    filter().focus();
  } else return;
  event.preventDefault();
};

function connection() {
  if (lost === "silent")
    return ["Not answering", "bad", "Towline has not answered for some seconds, so what is shown may be out of date."];
  if (lost)
    return [
      "Stopped",
      "bad",
      "Towline has stopped or is out of reach. Each start has a new link: see “towline status --show console”.",
    ];
  if (status.fault) return ["Not sharing", "bad", status.fault];
  if (status.paused)
    return ["Paused", "warn", "Paused: the sandbox is frozen, and new requests wait until you resume."];
  if (status.offline) return ["Offline", "warn", `Offline, and trying again: ${status.offline}`];
  return status.online ? ["Online", "good"] : [status.url ? "Connecting" : "Local", ""];
}

function drawHeader() {
  if (!status) return;
  const name = status.folder.split("/").pop() + (status.name === "default" ? "" : ` · ${status.name}`);
  const [state, tone, notice] = connection();
  document.title = `${waiting ? `(${waiting}) Approve · ` : ""}${name} · Towline`;
  $("name").textContent = name;
  $("folder").textContent = $("folder").title = status.folder;
  if ($("state").textContent !== state) Object.assign($("state"), { textContent: state, className: `pill ${tone}` });
  if ($("notice").textContent !== notice)
    Object.assign($("notice"), { textContent: notice ?? "", className: tone, hidden: !notice });
  Object.assign($("pause"), {
    textContent: status.paused ? "Resume" : "Pause",
    className: status.paused ? "primary" : "",
    disabled: lost === "stopped",
  });
  $("revoke").disabled = lost === "stopped";
  $("facts").replaceChildren(
    ...Object.entries({
      ...(status.label && { "The agent calls itself (not verified)": `“${status.label}”` }),
      Sandbox: status.runtime,
      Network: { proxy: "allowed hosts" }[status.network] ?? status.network,
      Commit: status.commit_mode,
      ...(status.url && { Path: status.direct ? `direct, ${[...new Set(status.direct)].join(", ")}` : "Realtime" }),
      "Round trip": status.round_trip_seconds ? duration(status.round_trip_seconds) : "–",
      Messages: number(status.messages),
    }).map(([term, value]) => el("div", el("dt", term), el("dd", value))),
  );
}

onPress($("pause"), () => call(status.paused ? "resume" : "pause"));
onPress($("revoke"), async () => {
  const warning =
    "The agent is cut off at once, what it has running is stopped, and what you always allowed is forgotten.";
  if (!(await ask("Revoke the pairing?", [el("p", warning)], "Revoke"))) return;
  await call("revoke");
  await showPairing();
});

onUpdate((update) => {
  lost = update.lost;
  status = update.status ?? status;
  waiting = update.approvals?.length ?? waiting;
  if (update.approvals) approvals.update(update.approvals);
  if (update.warnings) warnings.update(update.warnings);
  drawHeader();
});

select(location.hash.slice(1));
connect();
