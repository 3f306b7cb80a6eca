// Building and updating elements. Text becomes text nodes, and never markup.

const $ = (id) => document.getElementById(id);

// What the reader has chosen. It holds names, not positions, so that it outlasts a run.
const state = { run: null, finding: null, network: null, networkChosen: false, port: "", cell: null, path: null, unfolded: new Set() };

// el("p.faint", {title: "…"}, "text", [more]) leaves out children and attributes that are null or false.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value != null && value !== false) element.setAttribute(name, value);
    }
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

// Elements name what they do in data-action and data-value, so equal ones are interchangeable.
const actions = {};
const does = (action, value = "") => ({ "data-action": action, "data-value": value });
const button = (kind, action, value, pressed, ...label) =>
  el(`button.${kind}`, { ...does(action, value), "aria-pressed": pressed == null ? null : String(pressed) }, label);

// fill replaces an element's children only if they differ, and gives the focus back to the same control.
function fill(parent, ...children) {
  const fresh = el("div", children).childNodes;
  if (fresh.length === parent.childNodes.length && [...fresh].every((child, i) => child.isEqualNode(parent.childNodes[i]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset;
  parent.replaceChildren(...fresh);
  if (focused?.action) {
    [...parent.querySelectorAll("button")]
      .find(({ dataset }) => dataset.action === focused.action && dataset.value === focused.value)
      ?.focus({ preventScroll: true });
  }
}

const GLYPHS = { passed: "✓", failed: "✗", partial: "◐", warning: "!", unchecked: "?" };
const mark = (kind) => el(`span.mark.${kind ?? ""}`, { role: kind && "img", "aria-label": kind }, GLYPHS[kind]);

// table draws the lines of the view: a mark, and cells.
const table = (heads, lines) =>
  el("div.scrolls", el("table",
    heads && el("tr", el("th"), heads.map((head) => el("th", head))),
    lines.map((line) => el("tr", el("td", mark(line.mark)), line.cells.map((cell) => el("td", cell))))));

// folded returns the first few items and a button for the rest, or all once that was pressed.
function folded(name, items, few) {
  if (items.length <= few) return [items, null];
  const open = state.unfolded.has(name);
  return [open ? items : items.slice(0, few), button("link.more", "unfold", name, null, open ? "Show fewer" : `Show all ${number(items.length)}`)];
}

actions.unfold = (name) => state.unfolded.delete(name) || state.unfolded.add(name);

const speak = (text) => fill($("spoken"), text);
const number = (n) => n.toLocaleString("en");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const clamp = (n, least, most) => Math.max(least, Math.min(n, most));
const clock = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
const enumWords = (name, prefix) => (name ?? "").slice(prefix.length).toLowerCase().replaceAll("_", " ");

function lapse(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
