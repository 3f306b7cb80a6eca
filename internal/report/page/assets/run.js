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
const pathKey = (source, destination, port) => `${source} ${destination} ${port}`;

// openRun indexes a view. Go writes an empty list as null.
function openRun(view) {
  const run = Object.fromEntries(Object.entries(view).map(([name, value]) => [name, value ?? []]));
  run.networks = [...new Set(run.addresses.map((address) => address.network))];
  run.tracedPaths = new Map(run.traced.map(([source, destination, port, at]) => [pathKey(source, destination, port), run.journeys[at]]));
  run.nodeAt = new Map(run.nodes.map((node, i) => [node.name, i]));
  run.lighting = new Set(run.verdicts.map((verdict) => run.findings[verdict.finding]));
  return run;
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
        const journeys = run.tracedPaths.get(pathKey(source, destination, port));
        paths.push({ source, destination, port, expect, verdict, finding, reason, journeys, name: pathName(run, source, destination, port) });
      }
    });
  }
  return paths.sort((a, b) => b.verdict - a.verdict || !a.journeys - !b.journeys);
}

const pathName = (run, source, destination, port) => `${run.addresses[source].ip} → ${run.addresses[destination].ip} ${run.ports[port]}`;

// exampleOf returns a path that a finding affects: one with a traced loss, if there is any.
function exampleOf(run, finding) {
  const verdicts = run.verdicts.filter((v) => v.finding === finding);
  const bySource = Map.groupBy(verdicts, (v) => v.source);
  const traced = run.traced.find(([source, destination, port, at]) =>
    run.journeys[at][0].lost && bySource.get(source)?.some((v) => v.ports.includes(port) && within(v.destinations, destination)));
  const [source, destination, port] = traced ?? [verdicts[0].source, verdicts[0].destinations[0], verdicts[0].ports[0]];
  return { source, destination, port, traced: Boolean(traced) };
}
