// One question at a time, in a panel of fixed size, so that nothing the agent
// writes can move a button. A new question cannot be answered at once, and cannot
// be allowed until its end has been in view.
import { onUpdate } from "./feed.js";
import { notify } from "./notify.js";
import { $, call, clock, el, marked, onPress } from "./ui.js";

const settleTime = 700;
const titles = {
  "shell.exec": "Run this command?",
  "proc.start": "Start this process?",
  "shell.open": "Open a shell?",
  "proc.write": "Send this input?",
  "net.dial": "Connect to this port of the sandbox?",
  "fs.write": "Write this file?",
  "fs.edit": "Edit this file?",
  "fs.mkdir": "Make this directory?",
  "fs.remove": "Remove this?",
  "fs.rename": "Rename this?",
  "changes.undo": "Undo this?",
  "access.request": "Give the agent this access?",
};
const forRun = Object.assign(el("button", "Allow for this run"), { id: "for-run", type: "button" });
$("allow").before(forRun);
let shown, settled, seenToEnd, timer;
let queue = [];
let paused = false;

onUpdate(({ status }) => {
  paused = status ? status.paused : paused;
  describeQueue();
});

export function update(waiting) {
  queue = waiting;
  const first = waiting[0];
  $("approval").hidden = !first;
  if (first?.id !== shown?.id) {
    shown = first;
    if (first) draw();
    notify(first, $("question").textContent);
  }
  describeQueue();
}

function describeQueue() {
  if (queue.length === 0) return;
  const place = queue.length > 1 ? `1 of ${queue.length} · ` : "";
  const end = paused ? "does not expire while paused" : `expires at ${clock(queue[0].expires)}`;
  $("queue").textContent = `${place}${queue[0].size} · ${end}`;
}

function draw() {
  $("question").textContent =
    shown.kind === "hosts" ? "Connect to this host?" : (titles[shown.op] ?? `Allow ${shown.op}?`);
  $("asked").replaceChildren(el("pre.subject", marked(shown.subject || shown.op)));
  for (const { name, value } of shown.details ?? [])
    $("asked").append(el("div.detail", el("span.quiet", name), el("pre", marked(value))));
  $("asked").scrollTop = 0;
  $("reason").value = "";
  forRun.hidden = shown.kind !== "access";
  // A key that is held down must not carry over to this question.
  if ($("answer").contains(document.activeElement)) $("asked").focus();
  seenToEnd = false;
  settle();
}

function settle() {
  settled = false;
  clearTimeout(timer);
  if (!document.hidden) {
    timer = setTimeout(() => {
      settled = true;
      arm();
    }, settleTime);
  }
  arm();
}

function arm() {
  if (!shown) return;
  const box = $("asked");
  seenToEnd ||= box.scrollHeight - box.scrollTop - box.clientHeight < 4;
  $("deny").ariaDisabled = !settled;
  $("allow").ariaDisabled = $("always").ariaDisabled = forRun.ariaDisabled = !settled || !seenToEnd;
  const scope =
    shown.kind === "access"
      ? `This covers ${shown.scope}. “Once” is for its next command, and “always” until you revoke the pairing.`
      : `“Always” covers ${shown.scope}, until you revoke the pairing.`;
  $("scope").textContent = seenToEnd ? scope : "There is more below. Scroll to the end to allow it.";
  $("scope").className = seenToEnd ? "quiet" : "warn";
}

const decide = (decision) => call("decide", { approval: shown.id, decision });
onPress($("allow"), () => decide({ allow: true }));
onPress(forRun, () => decide({ allow: true, run: true }));
onPress($("always"), () => decide({ allow: true, always: true }));
onPress($("deny"), () => decide({ allow: false, reason: $("reason").value }));
// A press that began on one question must not end on the next.
for (const node of $("answer").querySelectorAll("button")) {
  let pressed;
  node.onpointerdown = () => (pressed = settled && shown);
  node.addEventListener(
    "click",
    (event) => {
      if (event.detail === 0 || pressed === shown) return;
      event.preventDefault();
      event.stopImmediatePropagation();
    },
    { capture: true },
  );
}
$("asked").onscroll = arm;
addEventListener("resize", arm);
document.addEventListener("visibilitychange", settle);
