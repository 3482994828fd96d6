// One task's review: its heading, the tree of its files, and their cards.
import { count, el, marked, number, paged, toast } from "./ui.js";
import { countFiles, drawActions } from "./review-actions.js";
import { drawCard, drawLineCounts, fetchDiff, forgetCards, isToRead, startsOpen } from "./review-card.js";
import { listenForKeys, showKeys } from "./review-keys.js";
import { drawCommands, sectionsOf } from "./review-sections.js";
import { drawTree } from "./review-tree.js";
import { fetchFolded, isViewed, matching, waits } from "./snapshot.js";
import { keepingFocus, searchBox, walkWithArrows } from "./widgets.js";

const cardsAtOnce = 50;
const diffsAtFirst = 6;

const named = (id, node, more) => Object.assign(node, { id }, more);
const wide = matchMedia("(min-width: 900px)");
export const isWide = () => wide.matches;

export const refreshButton = named("refresh", el("button", "Refresh"));
const freshness = named("freshness", el("span"), { role: "status" });
const layout = named("layout", el("button", "Side by side"), { ariaKeyShortcuts: "s", onclick: toggleLayout });
const help = named("keys", el("button", "?"), { ariaLabel: "Keys", title: "Keys", onclick: showKeys });
const filter = searchBox("Filter files", applyFilter);
const heading = named("task", el("div"));
const noteBox = named("notes", el("div"), { role: "alert" });
const progress = named("progress", el("span.quiet"));
const treeBox = named("review-tree", el("nav"), { ariaLabel: "Changed files" });
const fileBox = el("details.files", el("summary", el("h2", "Files"), progress), filter, treeBox);
const cards = named("cards", el("div"), { tabIndex: -1 });
const scroller = el("div.reading", cards);
const root = named("review", el("div"), { hidden: true });

const view = { unfolded: new Map(), split: false, onViewed: drawSidebar };
const tree = { directory: "", unfolded: new Map(), onDirectory: chooseDirectory, onRow: jumpTo };
let snapshot;
// The rows that pass the filter, and for each section which of its cards are drawn.
let rows = [];
const windows = new Map();

export function build(tasks, act) {
  view.act = act;
  fileBox.open = isWide();
  const tools = el("div.strip", freshness, layout, refreshButton, help);
  root.append(el("div.side", tasks, fileBox), el("div.pane", el("div.above", heading, tools, noteBox), scroller));
  walkWithArrows(treeBox, ".node");
  cards.addEventListener("focusin", markPlace);
  listenForKeys(root, cards, { toggleLayout, isInView });
  wide.onchange = () => {
    tasks.open = fileBox.open = isWide();
    redraw();
  };
  return root;
}

// prepare fetches the first diffs before they are drawn, since each would otherwise
// push the buttons below it down as it arrived.
export async function prepare(next) {
  if (filter.value.trim() && next.label === snapshot?.label) await fetchFolded(next, next.rows);
  const first = sectionsOf(next.rows).flatMap((section) => section.rows.filter((row) => !row.git && startsOpen(row)));
  await Promise.all(first.slice(0, diffsAtFirst).map((row) => fetchDiff(row, next).ready));
}

export function draw(next, notes = []) {
  root.hidden = !next;
  const sameTask = next?.label === snapshot?.label;
  snapshot = next;
  drawNotes(notes);
  if (!next) return;
  view.snapshot = next;
  showFreshness(next.behind);
  if (sameTask) return redraw();
  filter.value = "";
  tree.unfolded.clear();
  narrow("");
}

// What an action had to say stays in sight, since it may tell where the agent's commits are.
function drawNotes(notes) {
  const dismiss = Object.assign(el("button.small", "Dismiss"), { onclick: () => drawNotes([]) });
  const list = el("ul", ...notes.map((note) => el("li", marked(note))));
  noteBox.replaceChildren(...(notes.length > 0 ? [list, dismiss] : []));
}

export function showFreshness(behind) {
  const promise = snapshot.rows.some(waits) ? "Apply takes only the versions shown here." : "";
  freshness.textContent = behind
    ? "There are newer changes. This review stays as it is until you refresh it."
    : promise;
  freshness.className = behind ? "warn" : "quiet";
  refreshButton.className = behind ? "primary" : "";
}

function narrow(directory) {
  tree.directory = directory;
  windows.clear();
  redraw();
  scroller.scrollTop = 0;
}

// The filter looks at folded files too, so it has to fetch them.
async function applyFilter() {
  if (filter.value.trim()) await fetchFolded(snapshot, snapshot.rows).catch((error) => toast(error.message, true));
  narrow(tree.directory);
}

async function chooseDirectory(directory) {
  const around = snapshot.rows.filter(({ name }) => name === "./" || directory.startsWith(name));
  await fetchFolded(snapshot, around).catch((error) => toast(error.message, true));
  narrow(directory === tree.directory ? "" : directory);
}

function toggleLayout() {
  localStorage.setItem("layout", view.split ? "unified" : "split");
  const reading = [...cards.querySelectorAll("section > .file")].find(isInView);
  redraw();
  if (reading && scroller.scrollTop > 0) cardOf(reading.dataset.key).scrollIntoView();
}

const isInView = (card) =>
  card.getBoundingClientRect().bottom > Math.max(...[scroller, root].map((box) => box.getBoundingClientRect().top));
const cardOf = (id) => cards.querySelector(`[data-key="${CSS.escape(id)}"]`);
const fold = (text) => text.normalize().toLowerCase();

function filtered() {
  const words = fold(filter.value).split(/\s+/).filter(Boolean);
  if (words.length === 0) return snapshot.rows;
  return matching(snapshot.rows, (row) => words.every((word) => fold(`${row.name} ${row.from ?? ""}`).includes(word)));
}

function redraw() {
  if (!snapshot) return;
  view.split = isWide() && localStorage.getItem("layout") === "split";
  layout.ariaPressed = view.split;
  rows = matching(filtered(), ({ name }) => name.startsWith(tree.directory));
  const hadFocus = root.contains(document.activeElement);
  const top = scroller.scrollTop;
  forgetCards();
  drawHeading();
  drawSidebar();
  keepingFocus(cards, drawCards);
  scroller.scrollTop = top;
  if (hadFocus && !root.contains(document.activeElement)) cards.focus({ preventScroll: true });
}

function drawHeading() {
  const whole = !tree.directory && !filter.value.trim();
  const source = rows.filter((row) => !row.files && row.state !== "conflict");
  const sum = (member) => source.reduce((total, row) => total + ((!row.generated && row[member]) || 0), 0);
  const generated = countFiles(rows.filter((row) => row.files));
  const showAll = Object.assign(el("button.small.all", "Show all"), {
    onclick() {
      filter.value = "";
      narrow("");
    },
  });
  const facts = el(
    "p.facts",
    el("span.quiet", count(countFiles(source), "file") + (generated ? `, and ${number(generated)} folded` : "")),
    drawLineCounts({ added: sum("added"), deleted: sum("deleted") }),
    tree.directory && el("span.quiet", "in ", el("b.mono", marked(tree.directory))),
    filter.value.trim() && el("span.quiet", "that pass the filter"),
    !whole && showAll,
  );
  const act = (verb, chosen, done) => view.act(verb, chosen, done, filter.value.trim() ? undefined : tree.directory);
  const actions = drawActions(rows, act, { suffix: whole ? " all" : " these" });
  heading.replaceChildren(el("div", el("h2", marked(snapshot.name)), facts), actions);
}

function drawSidebar() {
  const toRead = snapshot.rows.filter(isToRead);
  progress.textContent = toRead.length
    ? `${number(toRead.filter(isViewed).length)} of ${number(toRead.length)} viewed`
    : "";
  keepingFocus(treeBox, () => treeBox.replaceChildren(drawTree(filtered(), tree)));
  markPlace();
}

// markPlace shows in the tree which file is being read.
function markPlace() {
  const id = document.activeElement.closest("section > .file")?.dataset.key;
  for (const leaf of treeBox.querySelectorAll(".node:not(.directory)")) leaf.ariaCurrent = leaf.dataset.key === id;
}

function drawCards() {
  const nothing = snapshot.rows.length > 0 ? "No file matches." : "This task leaves nothing changed.";
  const parts = [
    ...sectionsOf(rows).map(drawSection),
    rows.length === 0 && el("p.empty.quiet", nothing),
    !tree.directory && !filter.value.trim() && drawCommands(snapshot),
  ];
  cards.replaceChildren(...parts.filter(Boolean));
}

function drawSection({ key, kind, title, about, command, rows }) {
  const section = el(`section.${kind}`);
  if (title) {
    const words = el(
      "div",
      el("h2", title),
      about && el("p.quiet", marked(about)),
      command && el("pre", marked(command)),
    );
    const ownActions = rows.length > 1 && ["held", "set_aside", "conflict"].includes(kind);
    section.append(
      el("div.heading", words, ownActions && drawActions(rows, view.act, { state: kind, suffix: " all" })),
    );
  }
  if (!windows.has(key) || windows.get(key).from >= rows.length) windows.set(key, { from: 0, size: cardsAtOnce });
  const drawn = windows.get(key);
  if (drawn.from > 0) {
    const earlier = el("button.more", `Show earlier (${count(drawn.from, "file")})`);
    earlier.onclick = () => {
      const from = Math.max(0, drawn.from - cardsAtOnce);
      windows.set(key, { from, size: drawn.size + drawn.from - from });
      redraw();
    };
    section.append(earlier);
  }
  let size = 0;
  return paged(section, rows.slice(drawn.from), drawn.size, "file", (row) => {
    drawn.size = Math.max(drawn.size, ++size);
    return drawCard(row, view);
  });
}

function jumpTo({ id, name }) {
  if (!name.startsWith(tree.directory)) narrow("");
  if (!cardOf(id)) {
    const section = sectionsOf(rows).find((section) => section.rows.some((row) => row.id === id));
    windows.set(section.key, { from: section.rows.findIndex((row) => row.id === id), size: cardsAtOnce });
    redraw();
  }
  fileBox.open = isWide();
  cardOf(id).querySelector(':scope > .head > [aria-expanded="false"]')?.onclick();
  cardOf(id).scrollIntoView();
  cardOf(id).focus({ preventScroll: true });
}
