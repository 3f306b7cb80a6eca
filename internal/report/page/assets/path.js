// The chosen cell: its paths, and the drawing of one of them.

const EXPECTED = { blocked: "It must be blocked.", either: "It may be open or blocked.", serving: "A service must answer." };
const VERDICT_WORDS = { [PASSED]: "Passed.", [UNCHECKED]: "Unchecked:", [PARTIAL]: "Some flows fail:", [FAILED]: "Failed:" };

function drawCell() {
  const { run } = state;
  if ($("paths").hidden || !cursorLines()) {
    return fill($("cell"), el("p.faint", "Choose a finding to light its cells, or a cell to see where its packets went."));
  }
  const [from, to] = state.cell.map((name) => run.nodeAt.get(name)), finding = chosenFinding();
  const paths = pathsBetween(run, state.network, from, to).filter((path) => !state.port || run.ports[path.port] === state.port);
  const chosen = paths.find((path) => path.name === state.path) ?? paths.find((path) => path.finding === finding) ?? paths[0];
  const onePair = paths.every((path) => path.source === chosen.source && path.destination === chosen.destination);
  const [choices, more] = folded("paths", paths, 24);
  fill($("cell"), el("h3", state.cell.join(" → ")), chosen ? [
    el("div.choices", choices.map((path) =>
      button("mono", "path", path.name, path === chosen, mark(VERDICTS[path.verdict]), onePair ? run.ports[path.port] : path.name)), more),
    pathAccount(run, chosen),
  ] : el("p", whyNoPath(run, from, to)));
}

actions.path = (name) => { state.path = name; };

function whyNoPath(run, from, to) {
  const absent = [from, to].map((node) => run.nodes[node]).find((node) => node.absent);
  if (from === to) return "A node is not checked against itself.";
  if (absent) return `Unchecked: ${absent.name} is ${absent.facts}.`;
  return run.sampled ? "Not checked: the sample holds no such path." : "Not checked: no such path was asked for.";
}

function pathAccount(run, path) {
  const end = (address) => `${run.addresses[address].ip} (${run.addresses[address].interface})`;
  const unexplained = path.verdict >= PARTIAL && path.expect !== "blocked" && !path.journeys?.[0].lost;
  return [
    el("p.mono.faint", `${end(path.source)} → ${end(path.destination)} on ${run.ports[path.port]}`),
    el("p", el(`b.${VERDICTS[path.verdict]}`, VERDICT_WORDS[path.verdict]), " ", run.findings[path.finding]?.message ?? path.reason,
      EXPECTED[path.expect] && el("span.faint", ` ${EXPECTED[path.expect]}`)),
    path.journeys?.map((journey) => journeyFigure(run, path, journey)) ?? untracedFigure(run, path),
    unexplained && path.journeys && el("p", "The traced probes show no loss on this path. The finding has its evidence."),
    unexplained && path.finding != null && exampleOf(run, path.finding).traced &&
      el("p", button("link", "example", path.finding, null, "Show a traced loss with the same cause")),
  ];
}

const untracedFigure = (run, path) =>
  el("div.journey", el("p", "This path was not itself traced, so ",
    path.verdict === PASSED ? "its result is known and its steps are not." : "no place is marked."), diagram(run, path, null));

const journeyFigure = (run, path, journey) =>
  el("div.journey",
    el("p", el("b", journey.probes, ": "), journey.story, ".", !journey.lanes && " The place of the loss is unknown."),
    diagram(run, path, journey.lanes),
    journey.facts?.map((fact) => el("p.mono", fact)));

// diagram has a column for each station of journey.go, and a lane for each packet.
function diagram(run, { source, destination }, lanes) {
  const device = (address) => (run.addresses[address].bonded ? "slave" : "interface");
  const stations = ["source", "firewall", device(source), "wire", device(destination), "firewall", "service"];
  const [from, to] = [source, destination].map((address) => nodeOf(run, address).name);
  const last = lanes?.at(-1), owner = last?.lostAt < 4 ? ` of ${from}` : last?.lostAt > 4 ? ` of ${to}` : "";
  const summary = !last ? "No step is known." : last.lostAt ? `The ${last.packet} is lost at the ${stations[last.lostAt - 1]}${owner}.` : "Every step passed.";
  return el("div.diagram", { role: "img", "aria-label": summary },
    el("span"), el("span.host", from), el("span"), el("span.host", to),
    el("span"), stations.map((station) => el("span.title", station)),
    (lanes ?? [{ packet: "request", unknown: true }]).map((lane) => [
      el("span.packet", lane.packet), stations.map((_, i) => stop(lane, i + 1, stations.length))]));
}

function stop(lane, station, stations) {
  const back = lane.packet === "answer", beyond = lane.lostAt && (back ? station < lane.lostAt : station > lane.lostAt);
  const kind = lane.unknown ? "unknown" : station === lane.lostAt ? "lost" : beyond ? "unreached" : "crossed";
  const glyph = { unknown: "?", lost: "✗", unreached: "", crossed: back ? "←" : "→" }[kind];
  const caption = kind === "lost" ? "lost here" : !beyond && { 3: lane.atSource, 5: lane.atDestination }[station];
  return el(`span.stop.${kind}.${back ? "back" : ""}.${station === (back ? stations : 1) ? "first" : ""}`, el("b", glyph), el("span", caption));
}
