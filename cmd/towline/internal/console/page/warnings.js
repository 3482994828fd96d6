// The warnings above every view. They stay until the owner dismisses them.
import { $, button, el, marked } from "./ui.js";

// Each start has its own path, so a warning that was dismissed returns with the next start.
const storageKey = `dismissed ${location.pathname}`;
const dismissed = new Set(JSON.parse(sessionStorage.getItem(storageKey) ?? "[]"));
let warnings = [];

export function update(all) {
  warnings = all;
  draw();
}

function dismiss(text) {
  dismissed.add(text);
  sessionStorage.setItem(storageKey, JSON.stringify([...dismissed]));
  draw();
}

function draw() {
  const shown = warnings.filter((text) => !dismissed.has(text));
  $("warnings").hidden = shown.length === 0;
  $("warnings").replaceChildren(
    ...shown.map((text) =>
      el(
        "li.column",
        el("b", "Warning"),
        el("p", marked(text)),
        button(".small", "Dismiss", () => dismiss(text)),
      ),
    ),
  );
}
