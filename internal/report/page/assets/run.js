// Questions about the view of a run. See paths.go for its form.

// The first five are the values of Verdict in report.proto, in order of growing badness.
const NONE = 0, PASSED = 1, UNCHECKED = 2, PARTIAL = 3, FAILED = 4, MIXED = 5, SELF = 6;
const VERDICTS = [null, "passed", "unchecked", "partial", "failed"];

function eachIn(spans, visit) {
  for (let i = 0; i < spans.length; i += 2) {
    for (let position = spans[i]; position <= spans[i + 1]; position++) visit(position);
  }
}

const within = (spans, position) => spans.some((first, i) => i % 2 === 0 && first <= position && position <= spans[i + 1]);
const sizeOf = (spans) => sum(spans.map((edge, i) => (i % 2 ? edge + 1 : -edge)));
const pathKey = (source, destination, port) => `${source} ${destination} ${port}`;

// openRun indexes a view. Go writes an empty list as null.
function openRun(view) {
  const run = Object.fromEntries(Object.entries(view).map(([name, value]) => [name, value ?? []]));
  run.tracedPaths = new Map(run.traced.map(([source, destination, port, at]) => [pathKey(source, destination, port), run.traces[at]]));
  run.nodeAt = new Map(run.nodes.map((node, i) => [node.name, i]));
  run.lighting = new Set(run.verdicts.map((verdict) => run.findings[verdict.finding]));
  run.troubles = new Map(run.networks.map(({ key }) => [key, troubleOf(run, inNetwork(run, run.verdicts, key))]));
  return run;
}

// pathsIn counts the paths of some verdicts, on one port or on all if that is -1.
const pathsIn = (verdicts, port = -1) => sum(verdicts.map((v) => sizeOf(v.destinations) * (port < 0 ? v.ports.length : v.ports.includes(port))));

// troubleOf counts the paths that did not pass. Those of a waived finding fail no run.
function troubleOf(run, verdicts) {
  const affected = verdicts.filter((v) => v.verdict >= PARTIAL), failed = pathsIn(affected.filter((v) => run.findings[v.finding]?.fails));
  return { failed, warning: pathsIn(affected) - failed, unchecked: pathsIn(verdicts.filter((v) => v.verdict === UNCHECKED)) };
}

const worstFirst = (run) => run.networks.toSorted((one, other) => {
  const [a, b] = [one, other].map(({ key }) => run.troubles.get(key));
  return b.failed - a.failed || b.unchecked - a.unchecked || b.warning - a.warning;
});

const networkOf = (run, key) => run.networks.find((network) => network.key === key);

// whyAbsent says why a node has no paths, or lacks some, in a network. It is null if it took part.
function whyAbsent(run, network, node) {
  const { name, absent, podless, facts } = run.nodes[node];
  if (absent) return `${name} is ${facts}`;
  return podless && networkOf(run, network).pods ? `${name} has no probe pod` : null;
}

const nodeOf = (run, address) => run.nodes[run.addresses[address].node];
const inNetwork = (run, items, network) => items.filter((item) => run.addresses[item.source].network === network);

function portsIn(run, network) {
  const lists = new Set(inNetwork(run, run.rows, network).map((row) => run.demands[row.demands]));
  const ports = new Set([...lists].flat().map((demand) => demand.port));
  return run.ports.filter((_, port) => ports.has(port));
}

// pathsBetween lists the paths from one node to another, the worst first.
function pathsBetween(run, network, from, to) {
  const leaving = (items) => inNetwork(run, items, network).filter((item) => run.addresses[item.source].node === from);
  const verdicts = leaving(run.verdicts), paths = [];
  for (const { source, destinations, demands } of leaving(run.rows)) {
    run.addresses.forEach((address, destination) => {
      if (address.node !== to || !within(destinations, destination)) return;
      const troubles = verdicts.filter((v) => v.source === source && within(v.destinations, destination));
      for (const { port, expect } of run.demands[demands]) {
        const { verdict = PASSED, finding, reason } = troubles.find((v) => v.ports.includes(port)) ?? {};
        const { journeys, routes } = run.tracedPaths.get(pathKey(source, destination, port)) ?? {};
        paths.push({ source, destination, port, expect, verdict, finding, reason, journeys, routes, name: pathName(run, source, destination, port) });
      }
    });
  }
  return paths.sort((a, b) => b.verdict - a.verdict || showsLoss(b) - showsLoss(a) || !a.journeys - !b.journeys);
}

const pathName = (run, source, destination, port) => `${run.addresses[source].ip} → ${run.addresses[destination].ip} ${run.ports[port]}`;

const showsLoss = (trace) => Boolean(trace.journeys?.[0].lost);

// exampleOf returns the path that tells most of a finding: one with a traced loss and its routers, if there is any.
function exampleOf(run, finding) {
  const verdicts = run.verdicts.filter((v) => v.finding === finding);
  const bySource = Map.groupBy(verdicts, (v) => v.source);
  const lossy = run.traced.filter(([source, destination, port, at]) =>
    showsLoss(run.traces[at]) && bySource.get(source)?.some((v) => v.ports.includes(port) && within(v.destinations, destination)));
  const detail = ([source, destination, , at]) =>
    (run.traces[at].routes?.[0].lost ? 1 + Math.min(run.traces[at].routes.length, 2) : 0) + [source, destination].every((end) => run.addresses[end].kind === "pod");
  const [source, destination, port] = lossy.sort((a, b) => detail(b) - detail(a))[0] ?? [verdicts[0].source, verdicts[0].destinations[0], verdicts[0].ports[0]];
  return { source, destination, port, traced: lossy.length > 0 };
}
