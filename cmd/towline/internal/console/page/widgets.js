// Controls that the Changes and Files views share.
import { el } from "./ui.js";

export function searchBox(label, onChange) {
  const box = Object.assign(el("input"), { type: "search", placeholder: label, ariaLabel: label, maxLength: 500 });
  box.ariaKeyShortcuts = "/";
  let timer;
  box.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, 120);
  };
  box.onkeydown = (event) => event.key === "Escape" && !box.value && box.blur();
  return box;
}

// keepingFocus redraws a container. The focus returns to the element with the same data-key.
export function keepingFocus(container, redraw) {
  const key = container.contains(document.activeElement) && document.activeElement.closest("[data-key]")?.dataset.key;
  redraw();
  if (key) container.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// walkWithArrows lets the arrow keys move through the rows of a tree, and fold and unfold them.
export function walkWithArrows(container, selector) {
  container.addEventListener("keydown", (event) => {
    const rows = [...container.querySelectorAll(selector)];
    const at = rows.indexOf(event.target);
    if (at < 0 || event.altKey) return;
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
    const wanted = { ArrowRight: "false", ArrowLeft: "true" }[event.key];
    if (next !== undefined) rows[next]?.focus();
    else if (wanted && event.target.ariaExpanded === wanted) event.target.parentNode.querySelector(".twisty").click();
    else return;
    event.preventDefault();
  });
}

// when gives a time of today by the clock, and any other with its date.
export function when(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
