// The parts of a review, in the order in which they are read.
import { clock, count, el, marked, paged } from "./ui.js";

const kinds = {
  clash: ["Clashes", "You changed these too. If you take the agent's version, yours is kept as a conflict copy."],
  source: [],
  held: ["Held", "Applying the task leaves these out. Read them before you apply them."],
  set_aside: ["Set aside"],
  conflict: ["Conflict copies", "Your versions of files that the agent's replaced. Restoring one brings it back."],
  folded: ["Generated and ignored"],
  git: ["Git"],
};

function kindOf(row) {
  if (row.clash) return "clash";
  if (row.state in kinds) return row.state;
  if (row.git) return "git";
  return row.files || row.generated ? "folded" : "source";
}

export function sectionsOf(rows) {
  const byKind = Map.groupBy(rows, kindOf);
  return Object.entries(kinds).flatMap(([kind, [title, about]]) => {
    const members = byKind.get(kind) ?? [];
    if (kind !== "set_aside") return members.length > 0 ? [{ key: kind, kind, title, about, rows: members }] : [];
    return [...Map.groupBy(members, (row) => row.group)].map(([key, rows]) => {
      const { reason = "they could not be committed", command } = rows[0];
      return { key, kind, title, about: `Because ${reason}.`, command, rows };
    });
  });
}

export function drawCommands({ commands = [] }) {
  const drawCommand = ({ time, text, failure }) =>
    el("li", el("time.quiet", clock(time)), el("pre", marked(text)), failure && el("span.tag.yellow", failure));
  return (
    commands.length > 0 &&
    el(
      "section.commands",
      el("div.heading", el("h2", `${count(commands.length, "command")} run`)),
      paged(el("ol.card"), commands, 50, "command", drawCommand),
    )
  );
}
