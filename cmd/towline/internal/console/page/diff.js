// One file's diff, unified or side by side. Unchanged lines fold away, and long
// stretches are drawn a part at a time.
import { count, el, marked } from "./ui.js";

const context = 3;
const rowsAtOnce = 400;

export function drawDiff({ notes = [], rows = [] }, split) {
  // A file that only comes or only goes has nothing to put on the other side.
  split &&= rows.some((row) => !row.new || row.old) && rows.some((row) => !row.old || row.new);
  const box = el(`div.diff.${split ? "split" : "unified"}`, ...notes.map((note) => el("p.remark", marked(note))));
  if (notes.length + rows.length === 0) box.append(el("p.remark", "No lines differ."));
  number(rows);
  const draw = split ? drawSplit : drawUnified;
  box.append(...drawStretches(stretches(rows), rows, draw));
  return box;
}

function number(rows) {
  let before = 0;
  let after = 0;
  for (const row of rows) {
    row.stays = "same" in row;
    if (row.stays || row.old) row.before = ++before;
    if (row.stays || row.new) row.after = ++after;
  }
}

// stretches cuts the rows into those near a change, and those that are folded.
function stretches(rows) {
  const near = rows.map(() => false);
  rows.forEach((row, i) => row.stays || near.fill(true, Math.max(0, i - context), i + context + 1));
  const all = [];
  for (let from = 0; from < rows.length;) {
    let to = from + 1;
    while (to < rows.length && near[to] === near[from] && (!near[to] || to - from < rowsAtOnce)) to++;
    all.push({ from, to, folded: !near[from] && to - from > context });
    from = to;
  }
  return all;
}

function drawStretches(list, rows, draw) {
  const nodes = [];
  let drawn = 0;
  for (const [i, { from, to, folded }] of list.entries()) {
    if (drawn >= rowsAtOnce) {
      const left = rows.slice(from).filter((row) => !row.stays).length;
      const label = left ? `Show more (${count(left, "changed line")} left)` : "Show the rest";
      nodes.push(expander("button.unfold.rest", [label], () => drawStretches(list.slice(i), rows, draw)));
      break;
    }
    nodes.push(...(folded ? [drawFold(rows, from, to, draw)] : draw(rows.slice(from, to))));
    if (!folded) drawn += to - from;
  }
  return nodes;
}

function drawFold(rows, from, to, draw) {
  // As in git, the last line that starts with a letter says where the next change is.
  const place = to < rows.length && rows.slice(from, to).findLast((row) => /^[\p{L}_$]/u.test(row.same))?.same;
  const label = [count(to - from, "unchanged line"), place && el("span.mono", place.slice(0, 120))];
  return expander("button.unfold", label, () => {
    const start = Math.max(from, to - rowsAtOnce);
    return [...(start > from ? [drawFold(rows, from, start, draw)] : []), ...draw(rows.slice(start, to))];
  });
}

function expander(selector, label, expand) {
  const node = el(selector, ...label);
  node.onclick = () => {
    node.closest("[tabindex]")?.focus({ preventScroll: true });
    node.replaceWith(...expand());
  };
  return node;
}

const gutter = (number) => el("span.at", number && String(number));

function code(kind, { parts, ending }) {
  const text = el(`pre.${kind}`, ...parts.map((part, i) => part && (i % 2 ? el("em", marked(part)) : marked(part))));
  if (ending) text.append(el("small", ending));
  return text;
}

const kept = (row) => code("same", { parts: [row.same] });

function drawSplit(rows) {
  const half = (kind, number, text) => el(`div.half.${text ? kind : "blank"}`, gutter(number), text);
  return rows.map((row) =>
    el(
      "div.line",
      half(row.stays ? "same" : "deleted", row.before, row.stays ? kept(row) : row.old && code("deleted", row.old)),
      half(row.stays ? "same" : "added", row.after, row.stays ? kept(row) : row.new && code("added", row.new)),
    ),
  );
}

function drawUnified(rows) {
  const lines = [];
  let added = [];
  for (const row of rows) {
    if (row.stays) {
      lines.push(...added, el("div.line.same", gutter(row.before), gutter(row.after), kept(row)));
      added = [];
    }
    if (row.old) lines.push(el("div.line.deleted", gutter(row.before), gutter(), code("deleted", row.old)));
    if (row.new) added.push(el("div.line.added", gutter(), gutter(row.after), code("added", row.new)));
  }
  return [...lines, ...added];
}
