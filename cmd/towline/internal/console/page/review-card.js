// One row of a review as a card: a file with its diff, a folded directory, or a repository.
import { call, count, el, marked, number, paged } from "./ui.js";
import { drawDiff } from "./diff.js";
import { drawChoices, drawRowActions } from "./review-actions.js";
import { fetchFolded, hasStandIns, isViewed, setViewed, sizeOf } from "./snapshot.js";

const stateNames = { committed: "applied", undone: "undone" };

export const drawLineCounts = ({ added, deleted }) =>
  el("span.lines", added && el("span.green", `+${number(added)}`), deleted && el("span.red", `−${number(deleted)}`));

// drawPath lets a long path break at its slashes first.
export function drawPath(name) {
  const parts = name.split(/(?<=\/)(?=.)/);
  return el("span.path", ...parts.map((part, i) => el(i < parts.length - 1 ? "span.quiet" : "span", marked(part))));
}

// fetchDiff keeps what it gets in the snapshot, so a file still shows what was read once it has changed.
export function fetchDiff({ version }, { label, diffs }) {
  if (!diffs.has(version) || diffs.get(version).failure) {
    const entry = {};
    entry.ready = call("diff", { task: label, version }).then(
      (diff) => (entry.diff = diff),
      (error) => (entry.failure = error.message),
    );
    diffs.set(version, entry);
  }
  return diffs.get(version);
}

export const isToRead = (row) => !row.files && !row.generated;
export const startsOpen = (row) => isToRead(row) && !isViewed(row) && row.state !== "undone";

// drawCard takes the snapshot, unfolded (the owner's own choices, by row), split, act and onViewed.
export function drawCard(row, view) {
  const toggle = Object.assign(el("button.twisty.title", drawPath(row.name)), { title: row.name });
  const body = el("div.body");
  const card = el(`article.file.${row.state}`, el("div.head", toggle, ...drawFacts(row)), ...drawRemarks(row), body);
  card.tabIndex = -1;
  card.dataset.key = row.id;
  const setOpen = (open) => {
    toggle.ariaExpanded = open;
    body.hidden = !open;
    if (open && !body.hasChildNodes()) fill(body, row, view);
  };
  const choose = (open) => {
    view.unfolded.set(row.version, open);
    setOpen(open);
    if (!open) card.scrollIntoView({ block: "nearest" });
  };
  toggle.onclick = () => choose(body.hidden);

  const viewed = Object.assign(el("input"), { type: "checkbox", checked: isViewed(row) });
  viewed.onchange = () => {
    setViewed(row, viewed.checked);
    choose(!viewed.checked);
    card.focus({ preventScroll: true });
    view.onViewed();
  };
  const actions = row.clash ? drawChoices(row, view.act, () => choose(false)) : drawRowActions(row, view.act);
  card.firstChild.append(el("div.controls", isToRead(row) && el("label.viewed", viewed, "Viewed"), actions));
  setOpen(view.unfolded.get(row.version) ?? startsOpen(row));
  return card;
}

function drawFacts(row) {
  return [
    row.kind && row.kind !== "modified" && el(`span.tag.${row.kind}`, row.kind),
    row.files && el("span.quiet.about", `${count(sizeOf(row), "file")}, ${row.fold}`),
    drawLineCounts(row),
    row.clash && el("span.tag.red", "clash"),
    stateNames[row.state] && el("span.tag.grey.state", stateNames[row.state]),
  ];
}

function drawRemarks(row) {
  return [
    row.from && el("p.remark", "Renamed from ", el("span.mono", marked(row.from))),
    row.state === "held" && el("p.remark.warn", "Held because ", marked(row.reason), "."),
    row.clash && el("p.remark.bad", "It cannot be applied as it is: ", marked(row.clash), "."),
    row.stale && el("p.remark.warn", "This has changed again. Refresh to see the newer version."),
    ...(row.warnings ?? []).map((warning) => el("p.remark.warn", marked(warning))),
  ];
}

// Diffs load as they come near the screen.
const loaders = new WeakMap();
const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearScreen.unobserve(target);
      loaders.get(target)();
    }
  },
  { scrollMargin: "1500px" },
);

export const forgetCards = () => nearScreen.disconnect();

function fill(body, row, view) {
  if (row.git) return body.append(drawGit(row.git));
  if (row.files) return fillFold(body, row, view);
  const show = ({ diff, failure }) => body.replaceChildren(...(diff ? drawSides(diff) : [el("p.failure", failure)]));
  const load = async () => {
    const entry = fetchDiff(row, view.snapshot);
    await entry.ready;
    show(entry);
  };
  const drawSides = (diff) => [
    ...(diff.mine ? [el("h3", "Your change"), drawDiff(diff.mine, view.split), el("h3", "The agent's change")] : []),
    drawDiff(diff, view.split),
  ];
  const known = view.snapshot.diffs.get(row.version);
  if (known?.diff) return show(known);
  // Taking about the diff's room keeps the cards below it from all loading at once.
  const room = el("p.remark", "Loading…");
  room.style.height = `${Math.min(400, (row.added ?? 0) + (row.deleted ?? 0) + 4) * 20}px`;
  body.append(room);
  loaders.set(body, load);
  nearScreen.observe(body);
}

async function fillFold(body, row, view) {
  if (hasStandIns(row)) {
    body.append(el("p.remark", "Loading…"));
    try {
      await fetchFolded(view.snapshot, [row]);
    } catch (error) {
      return body.replaceChildren(el("p.failure", error.message));
    }
    body.replaceChildren();
  }
  paged(body, row.files, 50, "file", (file) => drawCard({ ...file, generated: true }, view));
}

function drawGit({ refs = [], commits = [], notes = [] }) {
  const drawRef = ({ name, move }) => el("li", el("b.mono", marked(name)), el("span.quiet", marked(move)));
  const drawCommit = ({ id, author, message }) => {
    const [subject, ...rest] = message.split("\n");
    const more = rest.join("\n").trim();
    const words = el("div", marked(subject), more && el("pre.quiet", marked(more)));
    return el("li", el("span.mono.quiet", id), words, el("span.quiet.wide", marked(author)));
  };
  return el(
    "div",
    refs.length > 0 && el("ul.refs", ...refs.map(drawRef)),
    commits.length > 0 && el("ol.commits", ...commits.map(drawCommit)),
    ...notes.map((note) => el("p.remark", marked(note))),
    refs.length + notes.length === 0 && el("p.remark", "No ref moves."),
  );
}
