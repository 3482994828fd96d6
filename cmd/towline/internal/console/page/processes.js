// The background processes that run, each with its output on request.
import { $, button, call, clock, el, folded, marked, showOutput } from "./ui.js";

const drawn = new Map();

export function update(processes) {
  const running = processes.filter((process) => process.running);
  for (const [id, node] of drawn) {
    if (running.some((process) => process.proc === id)) continue;
    node.remove();
    drawn.delete(id);
  }
  for (const process of running.filter(({ proc }) => !drawn.has(proc))) {
    drawn.set(process.proc, $("processes").appendChild(draw(process)));
  }
}

function draw({ proc, cmd, started }) {
  const summary = el(
    "summary",
    el("span.tag.busy", "background"),
    el("span.name", marked(cmd || "a shell")),
    el("span.quiet.wide", `since ${clock(started)}`),
  );
  const details = folded("", summary, async () => {
    const box = el("div.output");
    let last;
    const poll = async () => {
      if (details.open && !document.hidden) {
        const output = await call("output", { process: proc });
        if (last !== (last = JSON.stringify(output))) showOutput(box, output);
      }
      if (details.isConnected) setTimeout(() => poll().catch(() => {}), 500);
    };
    await poll();
    return box;
  });
  return el(
    "li.column.entry",
    details,
    el(
      "div.actions",
      button(".small.danger", "Stop", () => call("kill", { process: proc })),
    ),
  );
}
