// The findings, and what the run left unchecked.

const chosenFinding = () => state.run.findings.findIndex((finding) => finding.key === state.finding);

function drawFindings() {
  const { run } = state;
  const [findings, more] = folded("findings", variedFirst(run.findings), 8);
  fill($("findings"), findings.length ? el("div.cards", findings.map(findingCard)) : el("p", "None."), more);

  const [unchecked, moreUnchecked] = folded("unchecked", run.unchecked, 5);
  fill($("notes"), unchecked.map((text) => el("p", mark("unchecked"), text)), moreUnchecked, run.notes.map((text) => el("p.faint", "Note: ", text)));

  drawTable("rules", "Rules", ["from", "to", "ports", "expect", "paths", "purpose"], run.rules);
  drawTable("pods", "Pod network", ["kind", "from", "to", "paths", "result"], run.pods);
  drawTable("endpoints", "Endpoints", ["endpoint", "from", "reaches", "name from", "result"], run.endpoints);
}

// variedFirst puts one finding of each code before the second of any, so that many alike hide no other cause.
function variedFirst(findings) {
  const turn = new Map([...Map.groupBy(findings, (finding) => finding.code).values()].flatMap((alike) => alike.map((finding, i) => [finding, i])));
  return findings.toSorted((a, b) => b.fails - a.fails || turn.get(a) - turn.get(b));
}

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
  el("p", "→ ", finding.remedy?.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", part) : part))),
  finding.commands && el("pre.commands", finding.commands.join("\n")),
  finding.ticket && el("p", el("strong", "For the network team: "), finding.ticket),
  finding.shows && el("pre.commands", finding.shows.join("\n")),
];

// drawTable shows what went wrong first, if it cannot show all.
function drawTable(id, title, heads, lines) {
  const few = 30, sound = (line) => !line.mark || line.mark === "passed";
  const [shown, more] = folded(id, lines.length > few ? lines.toSorted((a, b) => sound(a) - sound(b)) : lines, few);
  fill($(id), lines.length > 0 && [el("h2", title), table(heads, shown), more]);
}

actions.light = (key) => {
  state.finding = state.finding === key ? null : key;
  const finding = chosenFinding();
  if (finding < 0) return speak("No finding is lit.");
  actions.example(finding);
  speak(`Lit on the map: ${count(state.run.findings[finding].paths, "path")}.`);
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
