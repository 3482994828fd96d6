// Apply, discard, undo and redo, for any set of rows: a task, a directory or one file.
import { ask, button, count, el, marked } from "./ui.js";
import { matching, sizeOf, waits } from "./snapshot.js";

export const countFiles = (rows) => rows.reduce((n, row) => n + (row.git ? 0 : sizeOf(row)), 0);

export function describe(rows) {
  if (rows.length === 1 && !rows[0].git && !rows[0].partial) return rows[0].name;
  const files = countFiles(rows);
  return [files && count(files, "file"), rows.some((row) => row.git) && "git's changes"].filter(Boolean).join(" and ");
}

// drawActions returns the buttons that suit the rows. act(verb, rows, done) carries one out.
// Apply takes the rows of one state only, so that nothing held or set aside lands along with the rest.
export function drawActions(rows, act, { state = "pending", suffix = "" } = {}) {
  const size = suffix ? "" : ".small";
  const inState = (...states) => matching(rows, (row) => states.includes(row.state));
  const offer = (classes, label, chosen, action) =>
    chosen.length > 0 &&
    titled(
      button(size + classes, label + suffix, () => action(chosen)),
      label,
      chosen,
    );
  const [apply, applied] = state === "conflict" ? ["Restore", "Restored"] : ["Apply", "Applied"];
  return el(
    "div.actions",
    offer(".undo", "Undo", inState("committed"), (chosen) => act("undo", chosen, "Undid")),
    offer(".redo", "Redo", inState("undone"), (chosen) => act("redo", chosen, "Redid")),
    offer(".discard", "Discard", state === "pending" ? inState(state, "held") : inState(state), (chosen) =>
      discard(chosen, act),
    ),
    offer(
      suffix ? ".apply.primary" : ".apply",
      apply,
      inState(state).filter((row) => !row.clash),
      (chosen) => act("apply", chosen, applied),
    ),
  );
}

const titled = (node, label, rows) => Object.assign(node, { title: `${label} ${describe(rows)}` });

export const drawRowActions = (row, act) => drawActions([row], act, { state: waits(row) ? row.state : "pending" });

async function discard(rows, act) {
  const whose = rows[0].state === "conflict" ? "Your version of " : "The agent's work on ";
  const warning = el("p", whose, marked(describe(rows)), " cannot be brought back.");
  if (await ask("Discard for good?", [warning], "Discard")) await act("discard", rows, "Discarded");
}

// drawChoices returns the three ways out of a clash.
export function drawChoices(row, act, leave) {
  return el(
    "div.actions",
    button(".small.mine", "Keep mine", () => discard([row], act)),
    row.can_overwrite && button(".small.overwrite", "Take the agent's", () => act("overwrite", [row], "Overwrote")),
    button(".small.leave", "Leave it for now", leave),
  );
}
