// What the daemon asks of a document before and after it sends input. A function that cannot do its
// work returns a problem, which completes a sentence that starts with the ref.

// nextFrame does not rely on frames alone, since a page that is out of sight gets none.
function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 100);
  });
}

// settle returns once the document has not changed for a frame and so many milliseconds.
async function settle({ quiet, most }) {
  const began = performance.now();
  let changed = began;
  const observer = new MutationObserver(() => (changed = performance.now()));
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  for (let calm = false; !calm && performance.now() - began < most;) {
    const before = changed;
    await nextFrame();
    calm = changed === before && performance.now() - changed >= quiet;
  }
  observer.disconnect();
  return {};
}

function elementAt(x, y) {
  let element = document.elementFromPoint(x, y);
  for (;;) {
    const inner = element?.shadowRoot?.elementFromPoint(x, y);
    if (!inner || inner === element) return element;
    element = inner;
  }
}

function describe(element) {
  const ref = refs.has(element) ? ` [ref=${refs.get(element)}]` : "";
  return `<${element.localName}> ${defused(JSON.stringify(cut(tidy(element.textContent), 60)))}${ref}`;
}

// reachablePoint returns a point of the view at which the pointer would reach the element.
function reachablePoint(element) {
  let problem = "is not visible";
  for (const box of element.getClientRects()) {
    const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
    const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
    if (right - left < 1 || bottom - top < 1) continue;
    const point = { x: (left + right) / 2, y: (top + bottom) / 2 };
    const hit = elementAt(point.x, point.y);
    if (isWithin(hit, element) || hit?.closest("label")?.control === element) return point;
    // Text in a slot counts as its host's.
    if (hit?.shadowRoot && isWithin(element, hit)) return point;
    if (hit && !isWithin(element, hit)) problem = "is covered by " + describe(hit);
  }
  return { problem };
}

// aim scrolls an element into reach, and returns where to point. With enabled, it must also take clicks.
async function aim({ ref, enabled }) {
  const element = elementOf(ref);
  if (enabled && isDisabled(element)) return { problem: "is disabled" };
  // A styled checkbox is often hidden behind its label, and a wrapper may have no box.
  const standIns = [...labelsOf(element), ...(element.getClientRects().length ? [] : element.children)];
  let point;
  for (const target of [element, ...standIns.slice(0, 3)]) {
    if (window !== top || reachablePoint(target).problem) {
      target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    }
    const before = reachablePoint(target);
    await nextFrame();
    const after = reachablePoint(target);
    const isStill = Math.hypot(after.x - before.x, after.y - before.y) < 1;
    if (!after.problem) return isStill ? after : { problem: "is moving" };
    point ??= after;
  }
  return point;
}

// outward turns a point of the frame that ref names into one of this document's view.
function outward({ ref, x, y }) {
  const frame = elementOf(ref);
  const box = frame.getBoundingClientRect();
  const style = getComputedStyle(frame);
  const scale = box.width / frame.offsetWidth;
  const point = {
    x: box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + x) * scale,
    y: box.top + (frame.clientTop + parseFloat(style.paddingTop) + y) * scale,
  };
  const hit = elementAt(point.x, point.y);
  if (hit === frame) return point;
  return { problem: hit ? "is covered by " + describe(hit) : "is not visible" };
}

function reveal({ ref }) {
  elementOf(ref).scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  return {};
}

function focus({ ref }) {
  elementOf(ref).focus();
  return {};
}

// assign changes a value as the user would. This world's setter goes past those that frameworks put on elements.
function assign(element, change) {
  change();
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

const pickedTypes = words("color date datetime-local month range time week");

// prepareTyping selects a field's text, so that typing replaces it. A field that takes no typing is set here.
function prepareTyping({ ref, text }) {
  const element = elementOf(ref).control ?? elementOf(ref);
  const isField = element.matches("textarea, input") && !isPressed(element);
  if (!isField && !element.isContentEditable) return { problem: "is not a text field", final: true };
  if (isDisabled(element) || element.readOnly) return { problem: "is disabled or read-only" };
  if (element.type === "number" && Number.isNaN(Number(text))) return { problem: "takes only a number", final: true };
  element.focus();
  if (!isWithin(element, element.getRootNode().activeElement)) return { problem: "cannot be focused" };
  if (isField && pickedTypes.has(element.type)) {
    const trial = element.cloneNode();
    trial.value = text;
    if (trial.value !== text.toLowerCase() && trial.value !== text) {
      const problem = `does not take this as a ${element.type}; write it as HTML does, such as 2030-01-31`;
      return { problem, final: true };
    }
    assign(element, () => (element.value = text));
    return { done: true };
  }
  if (isField) element.select();
  else getSelection().selectAllChildren(element);
  return {};
}

function choose({ ref, values }) {
  const select = elementOf(ref);
  if (select.localName !== "select") return { problem: "is not a <select>; click it, and then an option", final: true };
  if (isDisabled(select)) return { problem: "is disabled" };
  if (values.length > 1 && !select.multiple) return { problem: "takes only one option", final: true };
  const options = [...select.options].filter((option) => !isDisabled(option));
  const find = (value) => options.find((o) => tidy(o.label) === value) ?? options.find((o) => o.value === value);
  const missing = values.find((value) => !find(value));
  if (missing !== undefined) {
    const labels = cut(options.map((option) => JSON.stringify(tidy(option.label))).join(", "), 600);
    return { problem: `has no option ${JSON.stringify(cut(missing, 100))}; it has ${labels}`, final: true };
  }
  const chosen = values.map(find);
  select.focus();
  assign(select, () => {
    select.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
  });
  return {};
}

const calls = {
  snapshot, settle, aim, outward, reveal, focus, prepareTyping, choose,
  has: () => ({}),
  element: ({ ref }) => elementOf(ref),
  isFileInput: ({ ref }) => ({ done: elementOf(ref).matches("input[type=file]") }),
  shows: ({ text }) => ({ done: tidy(textOf(document.documentElement)).includes(tidy(text)) }),
};

return (name, input) => input.ref && !elementOf(input.ref) ? { stale: true } : calls[name](input);
