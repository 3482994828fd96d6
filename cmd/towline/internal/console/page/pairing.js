// The dialog that shows the pairing after a revoke.
import { ask, button, call, el, toast } from "./ui.js";

export async function showPairing() {
  const pairing = await call("pairing");
  const copy = button("", "Copy", () => navigator.clipboard.writeText(pairing).then(() => toast("Copied.")));
  await ask("The old pairing no longer works", [
    el("p", "To let an agent in again, give it this one."),
    el("pre.secret", pairing),
    copy,
    el("p.quiet", "The timeline keeps a button for it, and “towline status --show pairing” prints it."),
  ]);
}
