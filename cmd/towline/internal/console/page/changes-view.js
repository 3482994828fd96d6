// The tab and the panel of the Changes view.
import { el } from "./ui.js";
import { onUpdate } from "./feed.js";
import { addView } from "./tabs.js";

const named = (id, node, more) => Object.assign(node, { id }, more);
const { tab, panel } = addView({
  name: "changes",
  title: "Changes",
  stylesheet: "review.css",
  show: () => changes.show(),
});
tab.append(" ", named("waiting", el("span.count"), { hidden: true }));
panel.append(
  el("div.tools", named("freshness", el("span.quiet"), { role: "status" }), named("refresh", el("button", "Refresh"))),
  el(
    "div.scroll",
    el(
      "div.column",
      named("groups", el("div")),
      named("history", el("h2", "Committed to your folder"), { hidden: true }),
      named("commits", el("div.card")),
    ),
  ),
);

const changes = await import("./changes.js");
onUpdate(({ missed, events }) => {
  if (missed || events?.some((event) => event.changes || event.held)) changes.changed();
});
changes.changed();
