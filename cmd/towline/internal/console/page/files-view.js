// The folder as a tree, with what the agent can do with each path and why. It keeps
// itself current while it is in view.
import { call, el, marked, paged } from "./ui.js";
import { addView } from "./tabs.js";
import { keepingFocus, searchBox, walkWithArrows } from "./widgets.js";

const refreshTime = 2000;
const legend = {
  write: "may change",
  held: "waits for you",
  read: "may read",
  view: "sees the name",
  none: "looks absent",
};
// The open directories, by path in base64, with how many names each has on show.
const open = new Map([["", 0]]);
const search = searchBox("Find a file", show);
const tree = Object.assign(el("div.card"), { id: "tree" });
let drawn, timer;
let loads = 0;

const { panel } = addView({ name: "files", title: "Files", stylesheet: "files.css", show });
panel.append(
  el(
    "div.tools.legend",
    search,
    ...Object.entries(legend).map(([level, meaning]) => el("span", el(`b.level.${level}`, level), ` ${meaning}`)),
  ),
  el("div.scroll", el("div.column", tree)),
);
walkWithArrows(tree, "button.leaf");
document.addEventListener("visibilitychange", show);

async function show() {
  clearTimeout(timer);
  if (panel.hidden || document.hidden) return;
  const mine = ++loads;
  const began = performance.now();
  const query = search.value.trim();
  const paths = [...open.keys()];
  const answer = await (query ? call("find", { query }) : call("files", { paths })).catch((error) => error.message);
  if (mine !== loads) return;
  // Listing a large folder takes a tenth of the time at most.
  timer = setTimeout(show, Math.max(refreshTime, 10 * (performance.now() - began)));
  const now = JSON.stringify([query, paths, answer]);
  if (now === drawn) return;
  drawn = now;
  keepingFocus(tree, () => {
    if (typeof answer === "string") tree.replaceChildren(el("p.failure", answer));
    else if (query) tree.replaceChildren(drawFound(answer));
    else tree.replaceChildren(drawDirectory("", new Map(paths.map((path, i) => [path, answer[i]]))));
  });
}

function drawFound({ files, truncated }) {
  const list = el("div.branch", ...files.map((file) => el("div.leaf", ...describe(file))));
  if (truncated) list.append(el("p.leaf.quiet", "There may be more. Add a word to narrow the search."));
  else if (files.length === 0) list.append(el("p.leaf.quiet", "No name matches."));
  return list;
}

function drawDirectory(path, listings) {
  const { files, truncated, failure } = listings.get(path);
  let onShow = 0;
  const list = paged(el("div.branch"), files, Math.max(300, open.get(path) ?? 0), "name", (file) => {
    if (open.has(path)) open.set(path, Math.max(open.get(path), ++onShow));
    return file.is_dir ? drawFolder(file, listings) : el("div.leaf", ...describe(file));
  });
  if (files.length === 0) list.append(el("p.leaf.quiet", failure ?? "Empty"));
  if (truncated) list.append(el("p.leaf.quiet", "There are more names than can be listed. The search finds any."));
  return list;
}

function drawFolder(file, listings) {
  const isOpen = listings.has(file.path);
  const row = Object.assign(el("button.leaf.twisty", ...describe(file)), { ariaExpanded: isOpen });
  row.dataset.key = file.path;
  row.onclick = () => {
    if (isOpen) open.delete(file.path);
    else open.set(file.path, 0);
    show();
  };
  return el("div", row, isOpen && drawDirectory(file.path, listings));
}

function describe({ name, is_dir, level, held, reason }) {
  const shown = held ? "held" : level;
  return [
    el(`span.name.${shown}`, marked(name + (is_dir ? "/" : ""))),
    el("span.reason.quiet", marked(reason)),
    el(`b.level.${shown}`, shown),
  ];
}
