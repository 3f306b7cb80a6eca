// The findings, and what the run left unchecked.

const chosenFinding = () => state.run.findings.findIndex((finding) => finding.key === state.finding);

function drawFindings() {
  const { run } = state;
  const [findings, more] = folded("findings", variedFirst(run.findings), 8);
  fill($("findings"), findings.length ? el("div.cards", findings.map(findingCard)) : el("p", "None."), more);

  const [unchecked, moreUnchecked] = folded("unchecked", run.unchecked, 5);
  fill($("notes"), unchecked.map((text) => el("p", mark("unchecked"), text)), moreUnchecked, run.notes.map((text) => el("p.faint", "Note: ", text)));
}

// variedFirst puts one finding of each code before the second of any, so that many alike hide no other cause.
function variedFirst(findings) {
  const turn = new Map([...Map.groupBy(findings, (finding) => finding.code).values()].flatMap((alike) => alike.map((finding, i) => [finding, i])));
  return findings.toSorted((a, b) => b.fails - a.fails || turn.get(a) - turn.get(b));
}

const markOf = (findings) => (findings.some((finding) => finding.fails) ? "failed" : findings.length ? "warning" : null);

function findingCard(finding) {
  const lights = state.run.lighting.has(finding), chosen = finding.key === state.finding;
  return el(`article.card.finding.${lights ? "lights" : ""}.${chosen ? "chosen" : ""}`, lights && does("light", finding.key),
    el("h3", mark(finding.fails ? "failed" : "warning"),
      lights ? button("plain", "light", finding.key, chosen, finding.message) : el("span", finding.message),
      el("code.aside", finding.code)),
    findingBody(finding));
}

const findingBody = (finding) => [
  finding.waived && el("p.warning", "Waived: ", finding.waived),
  el("ul", (finding.evidence ?? []).map((line) => el("li", line))),
  finding.hops && suspectList(finding),
  remedyLine(finding),
  finding.blocks && commandBlocks(finding),
  finding.ticketText && ticketBlocks(finding),
];

// remedyLine says whose interfaces and settings a remedy speaks of, unless that does so itself.
function remedyLine({ node, remedy = "" }) {
  const unsaid = node && !remedy.split(/[\s,;:()`]+/).some((word) => [node, `${node}.`, `${node}'s`].includes(word));
  return el("p.remedy", "→ ", unsaid && el("b", `For ${node}: `), remedy.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", part) : part)));
}

function suspectList({ key, hops }) {
  const [shown, more] = folded(`hops ${key}`, hops, 3);
  return el("div.suspects", shown.map(({ hop, after, next, tally }) =>
    el("p", el("span.faint", hop ? `Suspect after hop ${hop} ` : "Suspect "), el("span.link-at", el("code", after), " ", mark("failed"), next && el("code", next)), " ",
      el("span.faint", tally))), more);
}

// A command that is longer shows its start, until it is unfolded.
const SHORT_COMMAND = 240;

function commandBlocks({ key, blocks }) {
  const [shown, more] = folded(`blocks ${key}`, blocks, 3);
  return [shown.map(({ nodes, lines }, i) => {
    const text = lines.join("\n");
    return block(`commands ${key} ${i}`, ["As root on ", el("b", nodes.join(", "))], text, text.length > SHORT_COMMAND);
  }), more];
}

const ticketBlocks = ({ key, ticketText, ticketCommands }) => [
  block(`ticket ${key}`, el("b", "For the network team"), ticketText, true),
  ticketCommands && block(`proof ${key}`, el("b", "To see it with ordinary tools"), ticketCommands.join("\n"), true),
];

// block is text to paste. It does nothing when clicked, so that the card around it does not either.
function block(name, title, text, long) {
  const open = state.unfolded.has(name);
  return el("div.block", does("stay"),
    el("p", el("span", title),
      long && el("button.link", { ...does("unfold", name), "aria-expanded": String(open) }, open ? "Show less" : "Show all"),
      button("", "copy", name, null, state.copied?.name === name ? state.copied.outcome : "Copy")),
    el(`pre.${long && !open ? "cut" : ""}`, text));
}

actions.stay = () => {};

const COPIED_FOR = 3000;

// A browser refuses the clipboard to a page that came by plain HTTP, or is in a frame.
actions.copy = async (name) => {
  const text = () => document.querySelector(`[data-action=copy][data-value="${CSS.escape(name)}"]`).closest(".block").querySelector("pre");
  const copied = await navigator.clipboard?.writeText(text().textContent).then(() => true, () => false);
  const notice = state.copied = { name, outcome: copied ? "Copied" : "Selected: press Ctrl-C" };
  if (!copied) state.unfolded.add(name);
  draw();
  if (!copied) getSelection().selectAllChildren(text());
  speak(notice.outcome);
  setTimeout(() => {
    if (state.copied === notice) state.copied = null;
    draw();
  }, COPIED_FOR);
};

actions.light = (key) => {
  state.finding = state.finding === key ? null : key;
  const finding = chosenFinding();
  if (finding < 0) return speak("No finding is lit.");
  actions.example(finding);
  speak("Its paths are lit on the map.");
  $("paths").scrollIntoView({ block: "nearest" });
};

actions.example = (finding) => {
  const { run } = state, { source, destination, port } = exampleOf(run, Number(finding));
  state.network = run.addresses[source].network;
  state.port = "";
  state.cell = [nodeOf(run, source).name, nodeOf(run, destination).name];
  state.path = pathName(run, source, destination, port);
  map.seeking = true;
};
