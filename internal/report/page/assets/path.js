// The chosen cell: its paths, and the account of one of them.

const EXPECTED = { blocked: "It must be blocked.", either: "It may be open or blocked.", serving: "A service must answer." };
const VERDICT_WORDS = { [NONE]: "Does not count:", [PASSED]: "Passed.", [UNCHECKED]: "Unchecked:", [PARTIAL]: "Some flows fail:", [FAILED]: "Failed:" };

function drawCell() {
  const { run } = state;
  if ($("paths").hidden || !cursorLines()) {
    return fill($("cell"), el("p.faint", "Choose a finding to light its cells, or a cell to see where its packets went."));
  }
  const [from, to] = state.cell.map((name) => run.nodeAt.get(name)), finding = chosenFinding();
  const paths = pathsBetween(run, state.network, from, to).filter((path) => !state.port || run.ports[path.port] === state.port);
  const chosen = paths.find((path) => path.name === state.path) ?? paths.find((path) => path.finding === finding) ?? paths[0];
  const [choices, more] = folded("paths", paths, 24), label = labelOf(run, paths);
  fill($("cell"), el("h3", state.cell.join(" → ")), chosen ? [
    el("div.choices", choices.map((path) =>
      button("mono", "path", path.name, path === chosen, mark(VERDICTS[path.verdict]), label(path))), more),
    pathAccount(run, chosen),
  ] : el("p", whyNoPath(run, from, to)));
}

// labelOf returns the shortest way to name paths that tells them apart.
function labelOf(run, paths) {
  const byPort = (path) => run.ports[path.port];
  const byKind = (path) => `${run.addresses[path.source].kind} → ${run.addresses[path.destination].kind} ${byPort(path)}`;
  const short = networkOf(run, state.network).pods ? byKind : byPort;
  const onePair = paths.every((path) => path.source === paths[0].source && path.destination === paths[0].destination);
  const distinct = short === byKind ? new Set(paths.map(byKind)).size === paths.length : onePair;
  return distinct ? short : (path) => path.name;
}

actions.path = (name) => { state.path = name; };

function whyNoPath(run, from, to) {
  const absence = whyAbsent(run, state.network, from) ?? whyAbsent(run, state.network, to);
  if (from === to) return "A node is not checked against itself.";
  if (absence) return `Unchecked: ${absence}.`;
  return run.sampled ? "Not checked: the sample holds no such path." : "Not checked: no such path was asked for.";
}

function pathAccount(run, path) {
  const end = (at) => {
    const { kind, ip, interface: device } = run.addresses[at];
    return [kind, ip, device && `(${device})`].filter(Boolean).join(" ");
  };
  const failsUnseen = path.verdict >= PARTIAL && path.expect !== "blocked" && !showsLoss(path);
  return [
    el("p.mono.faint", `${end(path.source)} → ${end(path.destination)} on ${run.ports[path.port]}`),
    el("p", el(`b.${VERDICTS[path.verdict] ?? "faint"}`, VERDICT_WORDS[path.verdict]), " ", run.findings[path.finding]?.message ?? path.reason,
      EXPECTED[path.expect] && el("span.faint", ` ${EXPECTED[path.expect]}`)),
    path.routes && (path.routes[0].lost || !failsUnseen) && routesFigure(path.routes),
    failsUnseen ? causeElsewhere(run, path) : journeyFigures(run, path),
  ];
}

const journeyFigures = (run, path) =>
  path.journeys?.map((journey) => journeyFigure(run, path, journey)) ??
    (path.verdict === PASSED && el("p.faint", "This path was not itself traced, so its result is known and its steps are not."));

// causeElsewhere is for a path that fails though no loss was traced on it. Drawing its probes would say that all is well.
function causeElsewhere(run, path) {
  const [from, to] = [path.source, path.destination].map((address) => run.addresses[address].node);
  const sameCause = (other) => other.finding === path.finding && showsLoss(other);
  const beside = pathsBetween(run, state.network, from, to).find(sameCause), reverse = pathsBetween(run, state.network, to, from).find(sameCause);
  const opening = path.journeys ? "The probes that were traced on this path got through, so they do not show the fault. " : "This path was not itself traced. ";
  const shown = beside ?? reverse;
  if (shown) {
    const [a, b] = [shown.source, shown.destination].map((address) => nodeOf(run, address).name);
    return [
      el("p", opening, beside ? "The same cause shows on another path of this pair: " : "The same cause shows in the other direction: ",
        el("b", `${a} → ${b} on ${run.ports[shown.port]}`), "."),
      shown.journeys.filter((journey) => journey.lost).map((journey) => journeyFigure(run, shown, journey)),
    ];
  }
  const evidence = run.findings[path.finding]?.evidence;
  return [
    el("p", opening, evidence?.length > 0 && "It is affected on this evidence:"),
    evidence?.length > 0 && el("ul.journey", evidence.map((line) => el("li", line))),
    path.finding != null && exampleOf(run, path.finding).traced && el("p", button("link", "example", path.finding, null, "Show a traced loss with the same cause")),
  ];
}
