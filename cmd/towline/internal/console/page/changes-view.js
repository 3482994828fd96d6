// The Changes view: the list of tasks, and which version of each review is on show.
// A review never moves by itself, since Apply takes the versions in it.
import { button, call, count, el, marked, number, onPress, toast } from "./ui.js";
import { onUpdate } from "./feed.js";
import { addView } from "./tabs.js";
import { describe } from "./review-actions.js";
import { drawLineCounts } from "./review-card.js";
import * as page from "./review-page.js";
import { changesOf, chosenPaths, differs, follow, take, waits } from "./snapshot.js";
import { keepingFocus, walkWithArrows, when } from "./widgets.js";

const { tab, panel } = addView({ name: "changes", title: "Changes", stylesheet: "review.css", show });
const badge = Object.assign(el("span.count"), { id: "waiting", hidden: true });
const taskList = Object.assign(el("div"), { id: "tasks" });
const taskCount = el("span.count");
const taskBox = el("details.tasks", el("summary", el("h2", "Tasks"), taskCount), taskList);
const empty = el(
  "div.empty",
  el("h2", "Nothing to review yet"),
  el("p", "Each task that changes your folder appears here, as a pull request would."),
);
taskBox.open = page.isWide();
tab.append(" ", badge);
const loading = el("p.empty.quiet", "Loading…");
empty.hidden = true;
panel.append(loading, empty, page.build(taskBox, act));
walkWithArrows(taskList, ".node");
onPress(page.refreshButton, refresh);

// The snapshots of the tasks that were opened since the last refresh, by label.
const snapshots = new Map();
const tasksAtOnce = 30;
let limit = tasksAtOnce;
let listing = { tasks: [] };
let current;
// Each choice of the owner's makes what was being fetched before it obsolete.
let turn = 0;

// fetchTasks asks again if the owner has meanwhile asked for older tasks, which its answer would take away.
async function fetchTasks(options) {
  const asked = limit;
  const listed = await call("tasks", { limit, ...options });
  return asked === limit ? listed : fetchTasks(options);
}

// fetchWith lists the tasks along with one's review. That is a second call only for one that is not listed.
async function fetchWith(task) {
  const { review, ...listed } = await fetchTasks({ open: true, task });
  return [listed, review?.label === task ? review : await call("review", { task })];
}

let opening;

function show() {
  if (current) return changed();
  opening ??= refresh()
    .catch((error) => toast(error.message, true))
    .finally(() => (opening = undefined));
}

async function refresh() {
  const mine = ++turn;
  const { review, ...listed } = await fetchTasks({ open: true, task: current?.label });
  const snapshot = review && take(review);
  if (snapshot) await page.prepare(snapshot);
  if (mine !== turn) return;
  listing = listed;
  snapshots.clear();
  present(snapshot);
}

async function open(label) {
  const mine = ++turn;
  const known = snapshots.get(label);
  const snapshot = known ?? take(await call("review", { task: label }));
  await page.prepare(snapshot);
  if (mine !== turn) return;
  present(snapshot);
  if (known) changed();
}

function present(snapshot, notes) {
  current = snapshot;
  empty.hidden = !!snapshot;
  loading.remove();
  if (snapshot) snapshots.set(snapshot.label, snapshot);
  page.draw(snapshot, notes);
  drawTasks(listing);
}

function drawTasks(listed) {
  listing = listed;
  const { tasks, more } = listed;
  const waiting = tasks.filter((task) => task.waiting).length;
  Object.assign(badge, {
    textContent: number(waiting),
    hidden: !waiting,
    title: `${count(waiting, "task")} to review`,
  });
  taskCount.textContent = number(tasks.length + (more ?? 0));
  const older = button(".more", `Show older (${count(more ?? 0, "task")})`, async () => {
    limit += Math.max(tasksAtOnce, limit);
    drawTasks(await fetchTasks());
  });
  keepingFocus(taskList, () => taskList.replaceChildren(...tasks.map(drawTask), ...(more ? [older] : [])));
}

function drawTask(task) {
  const node = el(
    "button.node.task",
    el("span.label", marked(task.name)),
    el(`span.tag.${task.waiting ? "yellow" : "grey"}`, task.state),
    el("span.quiet.about", `${when(task.time)} · ${count(task.files, "file")}`),
    drawLineCounts(task),
  );
  Object.assign(node, { title: task.name, ariaCurrent: task.label === current?.label });
  node.dataset.key = `task ${task.label}`;
  return onPress(node, async () => {
    await open(task.label);
    taskBox.open = page.isWide();
  });
}

// act carries out a verb on some rows. directory is given if they are all that it holds, and "" is the whole task.
async function act(verb, rows, done, directory) {
  const snapshot = current;
  const task = snapshot.label;
  const hasLanded = verb === "undo" || verb === "redo";
  const chosen = hasLanded
    ? { paths: chosenPaths(rows, directory), until: snapshot.updated }
    : { changes: rows.flatMap(changesOf) };
  const outcome = await call(verb, { task, ...chosen }).catch((error) => ({ error }));
  const mine = ++turn;
  const [listed, fresh] = await fetchWith(task);
  const next = await follow(snapshot, fresh, outcome.error || outcome.shortfall ? [] : rows);
  snapshots.set(task, next);
  await page.prepare(next);
  drawTasks(listed);
  if (mine === turn && current.label === task)
    present(next, [outcome.error?.message, outcome.shortfall, ...(outcome.notes ?? [])].filter(Boolean));
  if (outcome.error) throw outcome.error;
  const left = verb === "apply" && rows.length > 1 ? next.rows.filter(waits) : [];
  const rest = left.length > 0 ? ` Still waiting: ${describe(left)}.` : "";
  toast(outcome.shortfall ?? `${done} ${describe(rows)}.${rest}`, !!outcome.shortfall);
}

let news = false;
let checking = false;

// changed hears that there may be news. Listing holds the workspace for a moment,
// so it waits ten times as long before the next, up to ten seconds.
async function changed() {
  news = true;
  if (checking) return;
  for (checking = true; news && !document.hidden;) {
    await opening;
    news = false;
    const began = performance.now();
    await check().catch(() => {}); // the header says if Towline is not answering
    await new Promise((resume) => setTimeout(resume, Math.min(10_000, 500 + 10 * (performance.now() - began))));
  }
  checking = false;
}

async function check() {
  const mine = turn;
  const [listed, fresh] = current && !panel.hidden ? await fetchWith(current.label) : [await fetchTasks()];
  if (mine !== turn) return;
  drawTasks(listed);
  if (fresh) page.showFreshness(differs(current, fresh));
  else if (!current && !panel.hidden && listed.tasks.length > 0) show();
}

onUpdate(({ missed, events }) => {
  if (missed || events?.some((event) => event.changes || event.held)) changed();
});
document.addEventListener("visibilitychange", () => news && changed());
// A page that opens on this view lists the tasks anyway.
if (location.hash !== "#changes") changed();
