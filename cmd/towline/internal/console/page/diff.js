// One file's unified diff, with line numbers.
import { el, marked, paged } from "./ui.js";

export function drawDiff(text) {
  const lines = [];
  let before, after;
  for (const line of text.split("\n").slice(0, -1)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      lines.push(["hunk", "", "", line]);
    } else if (before === undefined) {
      if (!/^(diff --git|---|\+\+\+) |^(new|deleted) file mode 100644/.test(line))
        lines.push(["hunk", "", "", describeMode(line)]);
    } else if (line[0] === "+") lines.push(["added", "", after++, line]);
    else if (line[0] === "-") lines.push(["deleted", before++, "", line]);
    else if (line[0] === " ") lines.push(["same", before++, after++, line]);
    else lines.push(["hunk", "", "", line]);
  }
  if (lines.length === 0) lines.push(["hunk", "", "", "No content to compare."]);
  return paged(el("div.diff"), lines, 500, "line", ([kind, old, now, line]) =>
    el(
      `div.line.${kind}`,
      el("span", String(old)),
      el("span", String(now)),
      el("pre", marked(kind === "hunk" ? line : `${line[0]} ${line.slice(1)}`)),
    ),
  );
}

const describeMode = (line) =>
  line.replace(/ 120000$/, "$& (a symbolic link)").replace(/ 100[1357]\d\d$/, "$& (executable)");
