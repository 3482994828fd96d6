// The folder as a tree, with each path's level and the rule that decides it.
import { $, call, el, folded, marked, paged } from "./ui.js";

export async function show() {
  $("tree").replaceChildren(await directory("").catch((error) => el("p.failure", error.message)));
}

async function directory(path) {
  const { files, truncated } = await call("files", { path });
  const list = paged(el("div.branch"), files, 300, "name", drawFile);
  if (files.length === 0) list.append(el("p.leaf.quiet", "Empty"));
  if (truncated)
    list.append(el("p.leaf.quiet", "There are more names than can be listed. “towline explain PATH” answers for any."));
  return list;
}

function drawFile({ path, name, is_dir, level, reason }) {
  const parts = [
    el(`span.name.${level}`, marked(name + (is_dir ? "/" : ""))),
    el("span.reason.quiet", reason),
    el(`b.level.${level}`, level),
  ];
  return is_dir ? folded("", el("summary", ...parts), () => directory(path)) : el("div.leaf", ...parts);
}
