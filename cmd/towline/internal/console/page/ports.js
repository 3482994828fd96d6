// Links to the ports on which the sandbox listens, and to its desktop. Each has a host name of its own;
// ports.go says why.

import { call, el } from "./ui.js";

// A server opens its port some time after its command starts, and no event tells of that.
const checkEveryMs = 2000;

const row = el("nav.quiet");
row.id = "ports";
row.hidden = true;
row.setAttribute("aria-label", "The sandbox's ports");
row.style.paddingBlock = "0.5rem";
document.querySelector("header").append(row);

function linkTo({ host }, path, anchor) {
  anchor.href = `http://${host}:${location.port || 80}${path}`;
  anchor.target = "_blank";
  anchor.rel = "noopener noreferrer";
  return anchor;
}

function drawDesktop(link) {
  const watch = linkTo(link, `${link.viewer}&view_only=1`, el("a", "Watch"));
  const takeOver = linkTo(link, `${link.viewer}&view_only=0`, el("a", "take over"));
  return ["The sandbox's desktop: ", watch, " or ", takeOver, ". "];
}

function drawPorts(links) {
  const anchors = links.flatMap((link) => [" ", linkTo(link, "/", el("a.mono", String(link.port)))]);
  return links.length > 0 ? ["Open the sandbox's port:", ...anchors] : [];
}

let shown = "[]";

async function check() {
  if (!document.hidden) {
    // The feed reports a daemon that does not answer.
    const links = await call("ports").catch(() => []);
    if (JSON.stringify(links) !== shown) {
      shown = JSON.stringify(links);
      row.hidden = links.length === 0;
      const desktops = links.filter((link) => link.viewer);
      row.replaceChildren(...desktops.flatMap(drawDesktop), ...drawPorts(links.filter((link) => !link.viewer)));
    }
  }
  setTimeout(check, checkEveryMs);
}

check();
