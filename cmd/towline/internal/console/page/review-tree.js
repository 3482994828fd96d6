// The rows of a review as a tree of directories.
import { el, marked, number, paged } from "./ui.js";
import { drawLineCounts } from "./review-card.js";
import { isViewed, sizeOf } from "./snapshot.js";

// In a larger review, directories start folded.
const openUpTo = 150;
const letters = { added: "A", deleted: "D", renamed: "R", modified: "M" };
const flags = { held: "held", set_aside: "set aside", conflict: "your copy", undone: "undone" };

function arrange(rows) {
  const root = { path: "", directories: new Map(), rows: [] };
  for (const row of rows) {
    let node = root;
    for (const name of row.name.replace(/\/$/, "").split("/").slice(0, -1)) {
      if (!node.directories.has(name))
        node.directories.set(name, { path: `${node.path}${name}/`, directories: new Map(), rows: [] });
      node = node.directories.get(name);
    }
    node.rows.push(row);
  }
  return root;
}

// A directory that holds nothing but one other shares its line.
function innermost(node) {
  while (node.rows.length === 0 && node.directories.size === 1) [node] = node.directories.values();
  return node;
}

// The cards come in this order too: source by path, then what is generated, then git.
function inReadingOrder(a, b) {
  const rank = (entry) => (entry.git ? 2 : entry.files || entry.generated ? 1 : 0);
  return rank(a) - rank(b) || ((a.path ?? a.name) < (b.path ?? b.name) ? -1 : 1);
}

// drawTree takes the chosen directory, the owner's own choices of what is unfolded, onDirectory and onRow.
export function drawTree(rows, tree) {
  const drawNode = (node) => {
    const entries = [...[...node.directories.values()].map(innermost), ...node.rows].sort(inReadingOrder);
    return paged(el("div.twig"), entries, 100, "name", (entry) =>
      entry.directories ? drawDirectory(entry, node.path) : drawLeaf(entry, node.path, tree),
    );
  };
  const drawDirectory = (node, parent) => {
    const twisty = Object.assign(el("button.twisty"), { tabIndex: -1, ariaLabel: `Fold or unfold ${node.path}` });
    const name = el("button.node.directory", el("span.label", marked(node.path.slice(parent.length))));
    Object.assign(name, { title: `Review only ${node.path}`, ariaCurrent: node.path === tree.directory });
    name.dataset.key = node.path;
    name.onclick = () => tree.onDirectory(node.path);
    const box = el("div", el("div.fork", twisty, name));
    const setOpen = (open) => {
      name.ariaExpanded = twisty.ariaExpanded = open;
      box.children[1]?.remove();
      if (open) box.append(drawNode(node));
    };
    twisty.onclick = () => {
      tree.unfolded.set(node.path, name.ariaExpanded === "false");
      setOpen(tree.unfolded.get(node.path));
    };
    setOpen(tree.unfolded.get(node.path) ?? rows.length <= openUpTo);
    return box;
  };
  return drawNode(arrange(rows));
}

function drawLeaf(row, parent, { onRow }) {
  const flag = row.clash ? "clash" : flags[row.state];
  const leaf = el(
    `button.node${isViewed(row) ? ".seen" : ""}`,
    el(`b.letter.${row.kind ?? "other"}`, isViewed(row) ? "✓" : (letters[row.kind] ?? "·")),
    el("span.label", marked(row.name.slice(parent.length))),
    flag && el(`span.tag.${row.clash ? "red" : "yellow"}`, flag),
    row.files ? el("span.quiet.lines", number(sizeOf(row))) : drawLineCounts(row),
  );
  leaf.title = row.name;
  leaf.dataset.key = row.id;
  leaf.onclick = () => onRow(row);
  return leaf;
}
