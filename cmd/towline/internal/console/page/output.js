// A command's output, which grows while the owner reads it. Each stream scrolls by itself, so that
// neither hides the other's end.
import { el } from "./ui.js";

// What each stream's element shows, whether it keeps up with the end, and what waits to be shown.
const states = new WeakMap();

// showOutput brings a box up to date.
export function showOutput(box, output) {
  for (const name of ["stdout", "stderr"].filter((name) => output[name])) {
    showStream(box.querySelector(`.${name}`) ?? addStream(box, name), output[name]);
  }
}

// Only an element that is laid out can scroll, and a row is drawn before it is.
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.isConnected) follow(target);
    else resized.unobserve(target);
  }
});

function addStream(box, name) {
  const pre = el(`pre.${name}`);
  const state = { spans: [], following: true, top: 0 };
  states.set(pre, state);
  pre.onscroll = () => {
    const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8;
    if (atEnd || pre.scrollTop < state.top) state.following = atEnd;
    state.top = pre.scrollTop;
  };
  if (name === "stdout") box.prepend(pre);
  else box.append(pre);
  resized.observe(pre);
  return pre;
}

function follow(pre) {
  const state = states.get(pre);
  if (!state.following || isSelected(pre)) return;
  pre.scrollTop = pre.scrollHeight;
  state.top = pre.scrollTop;
}

const isSelected = (pre) => !getSelection().isCollapsed && getSelection().containsNode(pre, true);

// showStream keeps the nodes whose text stands, since a selection goes with its nodes. If it would
// have to replace some under a selection, it waits for that to end.
function showStream(pre, spans) {
  const state = states.get(pre);
  const continues = (old, i) => old.class === spans[i]?.class && spans[i]?.text.startsWith(old.text);
  const differs = state.spans.findIndex((old, i) => !continues(old, i));
  state.waiting = differs >= 0 && isSelected(pre) ? spans : null;
  if (state.waiting) return;
  const kept = differs < 0 ? state.spans.length : differs;
  while (pre.children.length > kept) pre.lastChild.remove();
  spans.forEach((span, i) => {
    if (i >= kept) pre.append(el(["span", ...(span.class?.split(" ") ?? [])].join("."), new Text(span.text)));
    else if (span.text !== state.spans[i].text)
      pre.children[i].firstChild.appendData(span.text.slice(state.spans[i].text.length));
  });
  state.spans = spans;
  follow(pre);
}

document.addEventListener("selectionchange", () => {
  for (const pre of document.querySelectorAll(".output pre")) {
    const { waiting } = states.get(pre);
    if (waiting) showStream(pre, waiting);
    else follow(pre);
  }
});
