// The tabs, and the views that they pick.
import { $, el } from "./ui.js";

const views = new Map();

// addView adds a tab, and returns it with its panel, for the view to fill. The panel's id is the name.
// show is called each time that the view is picked. stylesheet names a file beside the scripts.
export function addView({ name, title, stylesheet, show }) {
  const tab = Object.assign(el("button", title), { id: `tab-${name}`, role: "tab" });
  const panel = $(name) ?? document.querySelector("main").appendChild(el("section"));
  Object.assign(panel, { id: name, role: "tabpanel", hidden: true });
  panel.setAttribute("aria-labelledby", tab.id);
  views.set(name, { tab, panel, show });
  tab.setAttribute("aria-controls", name);
  tab.ariaKeyShortcuts = views.size;
  tab.onclick = () => select(name);
  tab.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: views.size - 1 }[event.key];
    if (step) focusTab(([...views.keys()].indexOf(name) + step) % views.size);
  };
  $("tabs").append(tab);
  if (stylesheet) document.head.append(Object.assign(el("link"), { rel: "stylesheet", href: stylesheet }));
  return { tab, panel };
}

// select shows the view of that name, or else the first.
export function select(name) {
  if (!views.has(name)) [name] = views.keys();
  for (const [other, { tab, panel }] of views) {
    panel.hidden = other !== name;
    Object.assign(tab, { ariaSelected: other === name, tabIndex: other === name ? 0 : -1 });
  }
  history.replaceState(null, "", `#${name}`);
  views.get(name).show?.();
}

// focusTab picks a view by its place, counted from 0, and reports whether there is one.
export function focusTab(index) {
  const name = [...views.keys()][index];
  if (!name) return false;
  select(name);
  views.get(name).tab.focus();
  return true;
}
