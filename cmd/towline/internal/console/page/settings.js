// The options of `towline up`, drawn from the daemon's own description of them.
import { onUpdate } from "./feed.js";
import { notificationSwitch } from "./notify.js";
import { addView } from "./tabs.js";
import { ask, button, call, el, marked, onPress, toast } from "./ui.js";

const groups = {
  "at once": "These take effect at once",
  "when nothing runs": "These need a new sandbox, which comes when nothing runs",
  "at the next start": "These take effect at the next start",
};
const { panel } = addView({ name: "settings", title: "Settings", stylesheet: "settings.css", show: refresh });
const list = el("div");
const said = el("div.said");
said.role = "status";
// Each option's row is made once, so that news does not take away what is being typed.
const rows = new Map();

panel.append(
  el(
    "div.settings",
    el(
      "div.top",
      el("span.quiet", "The session remembers what you change here."),
      notificationSwitch(),
      button("", "Reload the config file", () => change({ reload: true })),
    ),
    list,
    said,
  ),
);

onUpdate((update) => {
  const news = update.missed || update.events?.some((event) => ["settings", "revoked"].includes(event.event));
  if (news && !panel.hidden) refresh();
});

async function refresh() {
  const options = await call("settings").catch((error) => toast(error.message, true));
  if (options?.length === 0) list.replaceChildren(el("p.quiet", "The program that runs this daemon decides them."));
  for (const option of options ?? []) {
    if (!rows.has(option.name)) addRow(option);
    rows.get(option.name)(option);
  }
}

async function change(request) {
  const lines = await call("change-settings", request);
  said.replaceChildren(...(lines.length ? lines : ["No value changed."]).map((line) => el("p", line)));
  await refresh();
}

function addRow(option) {
  if (list.dataset.when !== option.when) list.append(el("h2", groups[option.when]));
  list.dataset.when = option.when;
  const values = el("ul");
  const field = option.choices ? el("select", ...option.choices.map((word) => el("option", word))) : el("input");
  Object.assign(field, { ariaLabel: option.name, placeholder: option.takes ?? "", spellcheck: false });
  const secret = option.name === "secret" && el("input");
  if (secret)
    Object.assign(secret, { type: "password", ariaLabel: "its value", placeholder: "its value", autocomplete: "off" });
  const failure = el("p.failure");
  failure.role = "alert";

  const submit = el("button", option.repeats ? "Add" : "Set");
  onPress(submit, async () => {
    const value = field.value.trim();
    if (option.name === "commit" && value === "auto" && !(await mayLand())) return;
    const variables = secret?.value ? { [value.split("@")[0]]: secret.value } : {};
    try {
      await change({ set: [{ name: option.name, value }], variables });
    } catch (error) {
      failure.textContent = error.message;
      return;
    }
    failure.textContent = "";
    if (!option.choices) field.value = "";
    if (secret) secret.value = "";
  });

  const about = el("div.about", el("h3", option.name), el("p.quiet", option.usage));
  const row = el("div.option", about, el("div", values, el("form", field, secret, submit), failure));
  row.dataset.option = option.name;
  list.append(row);
  let inForce;
  rows.set(option.name, (now) => {
    values.replaceChildren(...now.values.map((value) => drawValue(now, value)));
    if (now.waiting) values.append(drawWaiting(now));
    if (option.choices && inForce !== now.values[0]?.value) field.value = inForce = now.values[0]?.value;
  });
}

const mayLand = () =>
  ask("End review?", [el("p", "Changes that wait for your review will land, unless they are held.")], "End review");

function drawValue(option, value) {
  const entry = { name: option.name, value: value.value };
  const item = el("li", el(value.unset ? "s.mono" : "span.mono", marked(value.shown)), el("span.quiet", value.source));
  if (value.unset) {
    item.append(el("span.quiet", "(unset)"));
    // A variable's value is not known here.
    if (option.name !== "env") item.append(button(".small", "Restore", () => change({ set: [entry] })));
  } else if (!["default", "remembered"].includes(value.source)) {
    const remove = button(".small", "Unset", async () => {
      if (option.name === "commit" && value.value === "review" && !(await mayLand())) return;
      await change({ unset: [option.repeats ? entry : { name: option.name }] });
    });
    remove.ariaLabel = `Unset ${option.name} ${value.shown}`;
    item.append(remove);
  }
  return item;
}

function drawWaiting(option) {
  const item = el("li", el("span.warn", `Takes effect ${option.when}.`));
  if (option.when !== "at the next start") {
    const now = button(".small", "Replace the sandbox now", async () => {
      const cost = el("p", "This ends the agent's commands, shells and background processes. Its files stay.");
      if (await ask("Replace the sandbox?", [cost], "Replace it")) await change({ now: true });
    });
    item.append(now);
  }
  return item;
}
