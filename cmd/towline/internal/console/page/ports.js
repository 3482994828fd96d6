// Links to the ports on which the sandbox listens. Each has a host name of its own; ports.go says why.

import { call, el } from "./ui.js";

// A server opens its port some time after its command starts, and no event tells of that.
const checkEveryMs = 2000;

const row = el("nav.quiet");
row.id = "ports";
row.hidden = true;
row.setAttribute("aria-label", "The sandbox's ports");
row.style.paddingBlock = "0.5rem";
document.querySelector("header").append(row);

export const addressOf = ({ host }) => `http://${host}:${location.port || 80}/`;

function linkTo(link) {
  const anchor = el("a.mono", String(link.port));
  anchor.href = addressOf(link);
  anchor.target = "_blank";
  anchor.rel = "noopener noreferrer";
  return anchor;
}

let shown = "[]";

async function check() {
  if (!document.hidden) {
    // The feed reports a daemon that does not answer.
    const links = await call("ports").catch(() => []);
    if (JSON.stringify(links) !== shown) {
      shown = JSON.stringify(links);
      row.hidden = links.length === 0;
      row.replaceChildren("Open the sandbox's port:", ...links.flatMap((link) => [" ", linkTo(link)]));
    }
  }
  setTimeout(check, checkEveryMs);
}

check();
