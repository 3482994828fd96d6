// Reading a review by keyboard. No key applies or discards anything.
import { ask, el } from "./ui.js";

const keys = {
  "j, k": "The next file, or the one before",
  n: "The next file that is not viewed",
  v: "Mark the file as viewed, and go on",
  x: "Fold or unfold the file",
  s: "Side by side, or unified",
  "/": "Filter the files",
  Tab: "The file's buttons",
  Arrows: "Move through the tasks or the tree, and fold a directory",
  Enter: "In the tree, go to a file or review only one directory",
};

export function showKeys() {
  const entries = Object.entries(keys).flatMap(([key, does]) => [el("dt", el("kbd", key)), el("dd", does)]);
  ask("Keys", [el("dl.keys", ...entries)]);
}

export function listenForKeys(root, cards, { toggleLayout, isInView }) {
  const focused = () => document.activeElement.closest("#cards .file");
  const viewedBox = (card) => card?.querySelector(":scope > .head .viewed input");
  const isUnread = (card) => viewedBox(card)?.checked === false;

  // step goes to the next card that is wanted, and draws more of a long list on the way.
  const step = (direction, isWanted = () => true) => {
    const all = [...cards.querySelectorAll(".file, section:not(.commands) > .more")].filter((e) => e.checkVisibility());
    if (direction < 0) all.reverse();
    // With no file in focus, it starts from where the page is scrolled to.
    const ahead = focused() ? all.slice(all.indexOf(focused()) + 1) : all.filter((e) => isInView(e) === direction > 0);
    const next = ahead.find((node) => node.matches(".more") || isWanted(node));
    if (next?.matches(".more")) {
      if (!focused()) return next.focus();
      next.click();
      return step(direction, isWanted);
    }
    next?.focus({ preventScroll: true });
    next?.scrollIntoView();
  };
  const actions = {
    j: () => step(1),
    k: () => step(-1),
    n: () => step(1, isUnread),
    v() {
      const box = viewedBox(focused());
      box?.click();
      if (box?.checked) step(1, isUnread);
    },
    x: () => focused()?.querySelector(".title").click(),
    s: toggleLayout,
    "?": showKeys,
  };
  document.addEventListener(
    "keydown",
    (event) => {
      const typing = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
      if (typing || event.ctrlKey || event.metaKey || event.altKey || !root.checkVisibility()) return;
      // The filter may be folded away, where it could not take the focus.
      if (event.key === "/") root.querySelector(".files").open = true;
      // A key that is held down must not mark a whole review as viewed.
      if (!actions[event.key] || (event.repeat && event.key === "v")) return;
      event.preventDefault();
      actions[event.key]();
    },
    { capture: true },
  );
}
