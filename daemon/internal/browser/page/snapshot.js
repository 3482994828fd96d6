// Snapshots, and the refs by which they name elements.

const longestName = 300;
const longestLine = 1000;
const longestURL = 200;
const mostOptions = 50;

const refs = new WeakMap();
const elements = new Map();
// The daemon says where the numbers go on, so that no two documents use the same.
let nextRef = 0;

function refOf(element) {
  if (!refs.has(element)) {
    const ref = "e" + nextRef++;
    refs.set(element, ref);
    elements.set(ref, new WeakRef(element));
  }
  return refs.get(element);
}

function elementOf(ref) {
  const element = elements.get(ref)?.deref();
  return element?.isConnected ? element : null;
}

const cut = (text, limit) => text.length > limit ? text.slice(0, limit).toWellFormed() + "…" : text;

// The page's text must not pass for a ref.
const defused = (text) => text.replaceAll("[ref=", "[ref:");

// collect adds to items what a node shows: strings, and an object for each element that deserves a line.
function collect(node, items, parentStyle) {
  if (node.nodeType === Node.TEXT_NODE && parentStyle.visibility === "visible") addText(items, node.data);
  if (node.nodeType !== Node.ELEMENT_NODE) return;
  const style = getComputedStyle(node);
  if (isHidden(node, style)) return;
  const control = node.localName === "label" && style.visibility === "visible" ? node.control : null;
  if (control && !control.checkVisibility({ visibilityProperty: true })) {
    // A styled checkbox or file input is often hidden, and its label takes the clicks.
    const hints = statesOf(control, "");
    return items.push({ element: node, role: roleOf(control), label: labelOf(control), hints, children: [] });
  }
  const gap = isInline(style) && node.localName !== "br" && !control ? "" : " ";
  const role = style.visibility === "visible" ? roleOf(node) : "generic";
  const hints = role === "generic" || role === "img" ? hintsOf(node, style, parentStyle) : [];
  const label = style.visibility === "visible" ? labelOf(node) : "";
  const isPlain = role === "generic" && hints.length === 0 && !label;
  if (isPlain && !gap) return collectChildren(node, items, style);

  const children = [];
  collectChildren(node, children, style);
  const kept = children.filter((child) => typeof child !== "string" || child.trim());
  // A box with no text of its own only wraps others, and a label's text is its control's name.
  if (control || isPlain && !kept.some((child) => typeof child === "string")) {
    addText(items, gap);
    for (const child of kept) {
      if (typeof child !== "string") items.push(child);
    }
    return;
  }
  items.push({ element: node, role, label, hints, children: kept });
}

function collectChildren(element, items, style) {
  const value = valueOf(element);
  if (value !== undefined) return addText(items, style.visibility === "visible" ? value : "");
  if (element.localName === "select") return collectOptions(element, items);
  if (style.contentVisibility === "hidden") return;
  for (const child of childrenOf(element)) collect(child, items, style);
}

function collectOptions(select, items) {
  const options = [...select.options].filter((option, i) => i < mostOptions || option.selected);
  for (const option of options) {
    const hints = [option.selected && "selected", option.disabled && "disabled"].filter(Boolean);
    items.push({ role: "option", label: tidy(option.label), hints, children: [] });
  }
  if (options.length < select.options.length) items.push(`${select.options.length - options.length} more options`);
}

function addText(items, text) {
  if (typeof items.at(-1) === "string") items[items.length - 1] += text;
  else items.push(text);
}

// hintsOf says what can be done with an element whose role does not.
function hintsOf(element, style, parentStyle) {
  if (style.visibility !== "visible") return [];
  const hints = [];
  const isPointer = style.cursor === "pointer" && parentStyle.cursor !== "pointer";
  if (isPointer || element.hasAttribute("onclick")) hints.push("cursor=pointer");
  if (element.getAttribute("draggable") === "true") hints.push("draggable");
  const mayScroll = style.overflowY === "auto" || style.overflowY === "scroll";
  if (mayScroll && element.scrollHeight > element.clientHeight + 1) hints.push("scrollable");
  return hints;
}

// Outline writes items as lines, until it has used up its room.
class Outline {
  lines = [];
  // owners has the element of each line, or of the nearest line above it in the tree.
  owners = [];
  frames = [];

  constructor(room) {
    this.room = room;
  }

  add(line, owner) {
    this.lines.push(line);
    this.owners.push(owner);
    this.room -= line.length + 1;
  }

  write(items, indent, owner) {
    for (const item of items) {
      if (this.room < 0) return;
      if (typeof item === "string") this.writeText(tidy(item), indent, owner);
      else this.writeElement(item, indent, item.element ?? owner);
    }
  }

  // Long text takes several lines, since a snapshot is cut between lines.
  writeText(text, indent, owner) {
    while (text && this.room >= 0) {
      const space = text.length > longestLine ? text.lastIndexOf(" ", longestLine) : -1;
      const end = space > 0 ? space : longestLine;
      this.add(`${indent}- text: ${defused(text.slice(0, end).toWellFormed())}`, owner);
      text = text.slice(end).trimStart();
    }
  }

  writeElement({ element, role, label, hints, children }, indent, owner) {
    let name = label;
    if (element && namedByContent.has(role)) {
      const content = tidy(textOf(element));
      name ||= content;
      if (name === content && name.length <= longestName) children = controlsAmong(children);
    }
    name ||= tidy(element?.getAttribute("title") ?? "");

    let line = `${indent}- ${role}`;
    if (name) line += " " + defused(JSON.stringify(cut(name, longestName)));
    for (const state of element ? [...statesOf(element, role), ...hints] : hints) line += ` [${state}]`;
    if (element) line += ` [ref=${refOf(element)}]`;
    const url = role === "link" && element.getAttribute("href");
    if (url) line += ` [url=${defused(cut(tidy(url), longestURL))}]`;

    if (role === "iframe") this.frames.push({ line: this.lines.length, ref: refOf(element) });
    const only = children.length === 1 && typeof children[0] === "string" ? tidy(children[0]) : null;
    if (only !== null && only.length <= longestLine) {
      return this.add(only === name ? line : `${line}: ${defused(only)}`, owner);
    }
    this.add(children.length > 0 || role === "iframe" ? line + ":" : line, owner);
    this.write(children, indent + "  ", owner);
  }

  // middle returns the line that is nearest to the middle of the view, among those that nothing covers there.
  middle() {
    const top = elementAt(innerWidth / 2, innerHeight / 2);
    let best = { line: 0, distance: Infinity };
    this.owners.forEach((owner, line) => {
      if (!owner || owner === this.owners[line - 1]) return;
      const box = owner.getBoundingClientRect();
      if (box.height === 0) return;
      let distance = Math.abs(box.top - innerHeight / 2) + Math.abs(box.bottom - innerHeight / 2);
      if (distance < best.distance && !isWithin(owner, top) && !isWithin(top, owner)) distance += 2 * innerHeight;
      if (distance < best.distance) best = { line, distance };
    });
    return best.line;
  }
}

const decorations = words("generic img paragraph");

// controlsAmong drops what a name made of the content has said already.
function controlsAmong(items) {
  return items.flatMap((item) => {
    if (typeof item === "string") return [];
    return decorations.has(item.role) && item.hints.length === 0 ? controlsAmong(item.children) : [item];
  });
}

function snapshot({ ref, firstRef, room, length }) {
  nextRef = firstRef;
  for (const [name, weak] of elements) {
    // Numbers from an answer that never reached the daemon are given out again.
    const isUntold = Number(name.slice(1)) >= firstRef;
    if (isUntold) refs.delete(weak.deref());
    if (isUntold || !weak.deref()) elements.delete(name);
  }
  const root = ref ? elementOf(ref) : document.body ?? document.documentElement;
  const items = [];
  if (root) collect(root, items, getComputedStyle(parentOf(root) ?? root));
  const outline = new Outline(room);
  const isBody = items.length === 1 && items[0].element === document.body && items[0].role === "generic";
  outline.write(isBody ? items[0].children : items, "", null);
  const text = outline.lines.join("\n");
  // A character may take three bytes.
  const middle = 3 * text.length > length ? outline.middle() : 0;
  return { text, middle, frames: outline.frames.slice(0, 100), nextRef, title: cut(document.title, longestName) };
}
