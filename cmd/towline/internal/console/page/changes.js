// Changes that wait, and commits. The list is a snapshot that never moves by
// itself, and each action names the versions in it.
import { $, ask, button, call, count, el, folded, marked, number, paged, toast } from "./ui.js";
import { drawDiff } from "./diff.js";

const states = {
  pending: ["Pending", "The agent sees these. Your folder does not, until they are applied."],
  held: ["Held", "Your own tools would run these unasked. Read them before you apply them."],
  set_aside: ["Set aside"],
  conflict: ["Conflict copies", "Your versions of files that a commit replaced. Restoring one brings it back."],
};
const openAtOnce = 8;
let shown,
  news = false,
  checking = false,
  loads = 0;

export const show = () => load().catch((error) => toast(error.message, true));
$("refresh").onclick = show;

const fetchAll = async () => ({
  waiting: await call("changes"),
  commits: $("changes").hidden ? [] : await call("commits"),
});

async function load() {
  const mine = ++loads,
    now = await fetchAll();
  await Promise.all(groupsOf(now.waiting).map(prepare));
  if (mine === loads) draw(now);
}

const groupsOf = (waiting) => [
  ...Map.groupBy(waiting, ({ key }) => (key.state === "set_aside" ? key.group : key.state)).values(),
];
const fetchDiff = async (change) => drawDiff(await call("diff", { changes: [change.key] }));

// prepare fetches the diffs of a short list before it is drawn, since each would
// otherwise push the buttons below it down as it arrived.
const prepared = new WeakMap();
async function prepare(changes) {
  for (const change of changes.length > openAtOnce ? [] : changes.filter(({ is_dir }) => !is_dir)) {
    prepared.set(change, await fetchDiff(change).catch((error) => el("p.failure", error.message)));
  }
  return changes;
}

// changed hears that there may be news. Listing holds the workspace for a moment,
// so it is given a tenth of the time at most.
export async function changed() {
  news = true;
  if (checking) return;
  for (checking = true; news && !document.hidden;) {
    news = false;
    const began = performance.now(),
      before = loads,
      now = await fetchAll().catch(() => null);
    if (now && before === loads) compare(now);
    await new Promise((resume) => setTimeout(resume, Math.max(1000, 10 * (performance.now() - began))));
  }
  checking = false;
}
document.addEventListener("visibilitychange", () => news && changed());

function compare(now) {
  badge(now.waiting);
  if ($("changes").hidden || !shown || JSON.stringify(now) === JSON.stringify(shown)) return;
  if (shown.waiting.length + shown.commits.length === 0) return show();
  Object.assign($("freshness"), {
    textContent: "There are newer changes. This list stays as it is until you refresh it.",
    className: "warn",
  });
  $("refresh").className = "primary";
}

const badge = (waiting) =>
  Object.assign($("waiting"), { textContent: number(waiting.length), hidden: waiting.length === 0 });

function draw(now) {
  shown = now;
  badge(now.waiting);
  Object.assign($("freshness"), {
    textContent: "Apply takes the versions shown here, or nothing.",
    className: "quiet",
  });
  $("refresh").className = "";
  $("groups").replaceChildren(...groupsOf(now.waiting).map(drawGroup));
  if (now.waiting.length === 0)
    $("groups").append(
      el(
        "div.empty",
        el("h2", "Nothing waits for you"),
        el("p", "Pending, held and set-aside changes appear here, with their diffs."),
      ),
    );
  $("history").hidden = now.commits.length === 0;
  $("commits").replaceChildren(...now.commits.map(drawCommit));
}

async function act(name, args, done) {
  const outcome = await call(name, args);
  await show();
  toast([outcome?.commit === "" ? "Nothing reached your folder." : done, ...(outcome?.notes ?? [])].join(" "));
  if (document.activeElement === document.body) $("refresh").focus();
}

function actions(changes, suffix) {
  const args = { changes: changes.map((change) => change.key) };
  const what = changes.length === 1 ? changes[0].name : count(changes.length, "change");
  const restoring = changes[0].key.state === "conflict",
    size = suffix ? "" : ".small";
  return el(
    "div.actions",
    button(`${size}.discard`, `Discard${suffix}`, async () => {
      if (await ask("Discard for good?", [el("p", `${what} cannot be brought back.`)], "Discard"))
        await act("discard", args, `Discarded ${what}.`);
    }),
    button(`${size}.apply${suffix && ".primary"}`, (restoring ? "Restore" : "Apply") + suffix, () =>
      act("apply", args, `${restoring ? "Restored" : "Applied"} ${what}.`),
    ),
  );
}

function drawGroup(changes) {
  const { state } = changes[0].key,
    [title, about = `Because ${changes[0].reason || "they could not be committed"}.`] = states[state];
  const heading = el(
    "div.heading",
    el("div", el("h2", title, " ", el("span.count", number(changes.length))), el("p.quiet", about)),
    actions(changes, " all"),
  );
  return el(
    `section.group.${state}`,
    heading,
    drawFiles(el("div.card"), changes, (change) => actions([change], "")),
  );
}

function drawFiles(parent, changes, actionsFor) {
  return paged(parent, changes, 100, "file", (change) => {
    const summary = el(
      "summary",
      el(`span.kind.${change.kind}`, change.kind),
      el("span.name", marked(change.name + (change.is_dir ? "/" : ""))),
      change.key.state === "held" && el("span.quiet.wide", change.reason),
    );
    const details = prepared.has(change)
      ? el("details", summary, prepared.get(change))
      : folded("", summary, () => fetchDiff(change));
    details.open = prepared.has(change);
    return el("div.entry.file", details, actionsFor(change));
  });
}

function drawCommit(commit) {
  const undo = (label, args, done) =>
    el(
      "div.actions",
      commit.undone
        ? el("span.tag", "undone")
        : button(".small.undo", label, () => act("undo", { commit: commit.id, ...args }, done)),
    );
  const when = new Date(commit.time).toLocaleString([], {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hour12: false,
  });
  const summary = el(
    "summary",
    el("span.name", marked(commit.summary || commit.id)),
    commit.task && el("span.tag.task.wide", commit.task),
    el("span.quiet.wide", `${count(commit.paths, "path")} · ${when}`),
  );
  const details = folded("", summary, async () =>
    drawFiles(el("div.nested"), await prepare(await call("commit", { commit: commit.id })), (change) =>
      undo("Undo file", { path: change.key.path }, `Undid ${change.name}.`),
    ),
  );
  return el("div.entry.commit", details, undo("Undo", {}, "Undid the commit."));
}
