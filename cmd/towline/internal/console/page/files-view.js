// The tab and the panel of the Files view.
import { el } from "./ui.js";
import { show } from "./files.js";
import { addView } from "./tabs.js";

const levels = { write: "may change", read: "may read", view: "sees the name", none: "looks absent" };
const legend = Object.entries(levels).map(([level, text]) => el("span", el(`b.level.${level}`, level), ` ${text}`));
addView({ name: "files", title: "Files", show }).panel.append(
  el("div.tools.legend", ...legend),
  el("div.scroll", el("div.column", Object.assign(el("div.card"), { id: "tree" }))),
);
