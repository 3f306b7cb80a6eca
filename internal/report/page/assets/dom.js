// Building and updating elements. Text becomes text nodes, and never markup.

const $ = (id) => document.getElementById(id);

// What the reader has chosen. It holds names, not positions, so that it outlasts a run.
const state = { run: null, finding: null, network: null, networkChosen: false, port: "", cell: null, path: null, unfolded: new Set(), copied: null };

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

// fill gives an element new children. It keeps those that stay alike, and with them the reader's place.
function fill(parent, ...children) {
  const focused = document.activeElement, hadFocus = focused !== parent && parent.contains(focused);
  patch(parent, el("div", children));
  if (!hadFocus || focused.isConnected) return;
  const { action, value } = focused.dataset;
  const twin = [...parent.querySelectorAll("button")].find(({ dataset }) => dataset.action === action && dataset.value === value);
  focusNear(twin ?? parent);
}

function patch(old, fresh) {
  if (old.childNodes.length !== fresh.childNodes.length) return old.replaceChildren(...fresh.childNodes);
  [...fresh.childNodes].forEach((child, i) => {
    const kept = old.childNodes[i];
    if (kept.isEqualNode(child)) return;
    if (kept.cloneNode().isEqualNode(child.cloneNode())) patch(kept, child);
    else kept.replaceWith(child);
  });
}

// focusNear focuses an element or, if that is out of sight, the nearest around it, so that Tab goes on from there.
function focusNear(element) {
  while (!element.checkVisibility()) element = element.parentElement;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

const GLYPHS = { passed: "✓", failed: "✗", partial: "◐", warning: "!", unchecked: "?" };
const mark = (kind) => el(`span.mark.${kind ?? ""}`, { role: kind && "img", "aria-label": kind }, GLYPHS[kind]);

// table draws the lines of the view: a mark, and cells. A column with a head and nothing under it is left out.
function table(heads, lines) {
  const used = heads?.map((_, column) => lines.some((line) => line.cells[column])), shown = (cells) => cells.filter((_, column) => used?.[column] ?? true);
  const marked = !heads || lines.some((line) => line.mark), titles = heads && shown(heads);
  return el("div.scrolls", el("table",
    heads && el("tr", marked && el("th.marks"), titles.map((head) => el("th", head))),
    lines.map((line) => el("tr", marked && el("td.marks", mark(line.mark)), shown(line.cells).map((cell, i) => el("td", { "data-head": titles?.[i] }, cell))))));
}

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
const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
const listed = (names, few = 4) => (names.length > few ? `${names.slice(0, few - 1).join(", ")} and ${number(names.length - few + 1)} more` : names.join(", "));
const clamp = (n, least, most) => Math.max(least, Math.min(n, most));
const clock = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
const enumWords = (name, prefix) => (name ?? "").slice(prefix.length).toLowerCase().replaceAll("_", " ");

function lapse(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
