// The browser's notifications, for an approval that comes while the owner is looking elsewhere.
import { el, toast } from "./ui.js";

const wanted = () => window.Notification?.permission === "granted" && localStorage.getItem("notify") === "on";
let raised;

// notify raises a notification for the approval, in place of any other. Without one it only takes that away.
export function notify(approval, title) {
  raised?.close();
  raised = undefined;
  if (!approval || !wanted() || (!document.hidden && document.hasFocus())) return;
  // The tag makes it one notification, however many tabs are open.
  raised = new Notification(`Towline: ${title}`, { body: approval.subject.slice(0, 200), tag: `${approval.id}` });
  raised.onclick = () => window.focus();
}

// notificationSwitch returns the checkbox that turns them on.
export function notificationSwitch() {
  const box = Object.assign(el("input"), { type: "checkbox", id: "notify", checked: wanted() });
  box.onchange = async () => {
    if (box.checked && (await window.Notification?.requestPermission()) !== "granted") {
      box.checked = false;
      toast("The browser does not let this page notify you. Allow it in the site's settings.", true);
    }
    localStorage.setItem("notify", box.checked ? "on" : "off");
  };
  return el("label", box, " Notify me in this browser");
}
