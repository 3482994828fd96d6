// What the views share. Text is only ever appended as text.

export const $ = (id) => document.getElementById(id);

// el("p.quiet", "text", child) makes an element. Children that are false or missing are left out.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  node.append(...children.filter(Boolean));
  return node;
}

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toTimeString().slice(0, 8);

export function duration(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

// marked highlights what the server spelled out: invisible characters and padding.
export function marked(text) {
  const parts = document.createDocumentFragment();
  text
    .split(/((?:\\u\{[0-9a-f]+\}|\\x[0-9a-f]{2})+|⟨[^⟩\n]{1,40}⟩)/)
    .forEach((part, i) => parts.append(i % 2 ? el("mark", part) : part));
  return parts;
}

export async function call(name, args = {}) {
  const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(args) }).catch(() => {
    throw new Error("Towline is not answering.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

let toastTimer;
export function toast(text, failed = false) {
  Object.assign($("toast"), { textContent: text, hidden: false, className: failed ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), failed ? 12000 : 4000);
}

// onPress runs an action once at a time, and reports its failure. The second click
// of a double click is ignored: by then another button may lie under the pointer.
export function onPress(node, action) {
  node.addEventListener("click", async (event) => {
    event.preventDefault();
    if (node.ariaBusy || event.detail > 1 || node.ariaDisabled === "true") return;
    node.ariaBusy = true;
    try {
      await action();
    } catch (error) {
      toast(error.message, true);
    }
    node.ariaBusy = null;
  });
  return node;
}

export const button = (classes, label, action) => onPress(el(`button${classes}`, label), action);

// ask shows a dialog, and resolves to whether its action was chosen.
export function ask(title, body, action) {
  const dialog = $("dialog");
  const heading = el("h2", title);
  heading.id = "dialog-title";
  return new Promise((resolve) => {
    const choice = (classes, label, chosen) => button(classes, label, () => (dialog.close(), resolve(chosen)));
    const cancel = choice("", action ? "Cancel" : "Close", false);
    dialog.replaceChildren(
      heading,
      ...body,
      el("div.actions", cancel, action && choice(".confirm.danger", action, true)),
    );
    dialog.oncancel = () => resolve(false);
    dialog.showModal();
    cancel.focus();
  });
}

// paged draws a long list a part at a time, so that its length costs nothing until asked for.
export function paged(parent, items, size, noun, draw) {
  let shown = 0;
  const more = el("button.more");
  const next = () => {
    more.before(...items.slice(shown, (shown += size)).map(draw));
    more.textContent = `Show more (${count(items.length - shown, noun)} left)`;
    if (shown >= items.length) more.remove();
  };
  more.onclick = next;
  parent.append(more);
  next();
  return parent;
}

// folded is a disclosure whose body is loaded when it first opens.
export function folded(classes, summary, load) {
  const details = el(`details${classes}`, summary);
  details.addEventListener(
    "toggle",
    async () => {
      details.append(await load().catch((error) => el("p.failure", error.message)));
    },
    { once: true },
  );
  return details;
}
