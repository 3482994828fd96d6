// Roles, names and states of elements, after ARIA. The files of this folder run as one script, in a
// world of their own that shares the document with the page but none of its variables.

const words = (text) => new Set(text.split(" "));

const tagRoles = {
  article: "article", aside: "complementary", blockquote: "blockquote", button: "button", canvas: "canvas",
  caption: "caption", dd: "definition", details: "group", dialog: "dialog", dt: "term", fieldset: "group",
  figure: "figure", form: "form", frame: "iframe", h1: "heading", h2: "heading", h3: "heading", h4: "heading",
  h5: "heading", h6: "heading", hr: "separator", iframe: "iframe", li: "listitem", main: "main", menu: "list",
  meter: "meter", nav: "navigation", ol: "list", output: "status", p: "paragraph", pre: "code",
  progress: "progressbar", search: "search", summary: "button", table: "table", td: "cell", textarea: "textbox",
  tr: "row", ul: "list", video: "video", audio: "audio",
};

const inputRoles = {
  button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton", radio: "radio",
  range: "slider", reset: "button", search: "searchbox", submit: "button",
};

const isPressed = (input) => ["button", "checkbox", "radio"].includes(inputRoles[input.type]);

const namedByContent = words("button checkbox heading link menuitem menuitemcheckbox menuitemradio option " +
  "radio switch tab tooltip");

function roleOf(element) {
  const given = element.getAttribute("role")?.match(/[a-z-]{1,30}/)?.[0];
  if (given && given !== "none" && given !== "presentation") return given;
  if (given && element.tabIndex < 0) return "generic";
  switch (element.localName) {
    case "a":
      return element.hasAttribute("href") ? "link" : "generic";
    case "input":
      return inputRoles[element.type] ?? (element.list ? "combobox" : "textbox");
    case "select":
      return element.multiple || element.size > 1 ? "listbox" : "combobox";
    case "img":
      return element.getAttribute("alt") === "" ? "generic" : "img";
    case "svg":
      return element.matches("[aria-label], :has(> title)") ? "img" : "generic";
    case "th":
      return element.scope === "row" ? "rowheader" : "columnheader";
    case "header":
      return element.closest("article, aside, main, section") ? "generic" : "banner";
    case "footer":
      return element.closest("article, aside, main, section") ? "generic" : "contentinfo";
    case "section":
      return element.matches("[aria-label], [aria-labelledby]") ? "region" : "generic";
  }
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return tagRoles[element.localName] ?? "generic";
}

// childrenOf follows the tree as it is drawn, through shadow roots and slots.
function childrenOf(element) {
  if (element.localName === "slot") {
    const assigned = element.assignedNodes();
    if (assigned.length > 0) return assigned;
  }
  if (element.localName === "details" && !element.open) return element.querySelectorAll(":scope > summary");
  return (element.shadowRoot ?? element).childNodes;
}

const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;

function isWithin(node, ancestor) {
  while (node && node !== ancestor) node = parentOf(node);
  return node === ancestor;
}

const neverShown = words("script style noscript template head title desc defs");

function isHidden(element, style) {
  return style.display === "none" || neverShown.has(element.localName) ||
    element.getAttribute("aria-hidden") === "true";
}

const isInline = (style) => style.display === "inline" || style.display === "contents";

const tidy = (text) => text.replace(/\s+/g, " ").trim();

// textOf is what an element says as part of a name. A control is left out of its own label.
function textOf(element, control) {
  let text = "";
  for (const child of childrenOf(element)) {
    if (child.nodeType === Node.TEXT_NODE) text += child.data;
    if (child.nodeType !== Node.ELEMENT_NODE || child === control) continue;
    const style = getComputedStyle(child);
    if (isHidden(child, style) || style.visibility !== "visible") continue;
    const label = child.getAttribute("aria-label") || child.getAttribute("alt") || drawingTitle(child);
    const gap = label || !isInline(style) || child.localName === "br" ? " " : "";
    text += gap + (label || textOf(child, control)) + gap;
  }
  return text;
}

const drawingTitle = (element) => element.localName === "svg" && element.querySelector(":scope > title")?.textContent;

// A form's controls hide its members of the same name, and "labels" and "matches" are likely names.
const labelsOf = (element) => (element.localName !== "form" && element.labels) || [];
const matches = (element, selector) => Element.prototype.matches.call(element, selector);

// labelOf is the name that an element is given, as opposed to the text that it holds.
function labelOf(element) {
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const namers = ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
  const joined = (elements) => tidy([...elements].map((label) => textOf(label, element)).join(" "));
  const isButton = element.localName === "input" && ["button", "submit", "reset"].includes(element.type);
  return tidy(joined(namers) || element.getAttribute("aria-label") || joined(labelsOf(element)) ||
    (isButton && (element.value || element.type)) || element.getAttribute("alt") || drawingTitle(element) ||
    element.getAttribute("placeholder") || "");
}

function isDisabled(element) {
  return matches(element, ":disabled") || element.getAttribute("aria-disabled") === "true";
}

const ariaStates = ["checked", "pressed", "selected", "expanded", "invalid"];
const typesWithFormat = words("file password date time datetime-local month week color");

function statesOf(element, role) {
  const states = [];
  for (const state of ariaStates) {
    const value = element.getAttribute("aria-" + state);
    if (value === "true") states.push(state);
    if (value === "mixed") states.push(state + "=mixed");
  }
  if (element.localName === "input") {
    if (element.checked) states.push(element.indeterminate ? "checked=mixed" : "checked");
    if (typesWithFormat.has(element.type)) states.push("type=" + element.type);
  }
  if (element.localName === "summary" && element.parentElement?.open) states.push("expanded");
  if (role === "heading") {
    states.push("level=" + (parseInt(element.getAttribute("aria-level") ?? element.localName[1]) || 2));
  }
  if (isDisabled(element)) states.push("disabled");
  if (element === element.getRootNode().activeElement && element !== document.body) states.push("active");
  return [...new Set(states)];
}

// valueOf is what a control holds. It is undefined for an element whose children say that.
function valueOf(element) {
  switch (element.localName) {
    case "input":
      if (element.type === "file") return [...element.files].map((file) => file.name).join(", ");
      if (element.type === "password") return element.value && "••••";
      return isPressed(element) ? "" : element.value;
    case "textarea":
    case "progress":
    case "meter":
      return String(element.value);
    case "iframe":
    case "frame":
    case "video":
    case "audio":
      return "";
  }
  return element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow") ?? undefined;
}
