// The grid behind the map: the worst verdict from each node to each other.

// newGrid covers some nodes, in one network, on one port or on all if that is -1. A finding's cells are lit.
function newGrid(run, network, port, finding, nodes) {
  const size = nodes.length, cells = new Uint8Array(size * size), lit = finding >= 0 ? new Uint8Array(size * size) : null;
  const lineOf = new Map(nodes.map((node, line) => [node, line]));
  const lines = run.addresses.map((address) => lineOf.get(address.node) ?? -1);
  const worsen = ({ source, destinations }, verdict, lights) => {
    if (lines[source] < 0) return;
    eachIn(destinations, (destination) => {
      if (lines[destination] < 0) return;
      const at = lines[source] * size + lines[destination];
      cells[at] = Math.max(cells[at], verdict);
      if (lights) lit[at] = 1;
    });
  };
  const asked = run.demands.map((demands) => port < 0 || demands.some((demand) => demand.port === port));
  const rows = inNetwork(run, run.rows, network).filter((row) => asked[row.demands]);
  for (const row of rows) if (!row.uncounted) worsen(row, PASSED, false);
  for (const v of inNetwork(run, run.verdicts, network)) {
    if (port < 0 || v.ports.includes(port)) worsen(v, v.verdict, v.finding === finding);
  }
  const doubt = (from, to) => { cells[from * size + to] ||= UNCHECKED; };
  for (const { source, destinations, uncounted } of rows) {
    if (uncounted && lines[source] >= 0) eachIn(destinations, (destination) => lines[destination] >= 0 && doubt(lines[source], lines[destination]));
  }
  for (let line = 0; line < size; line++) cells[line * size + line] ||= SELF; // A node has paths to its own pods.
  nodes.forEach((node, line) => {
    if (!whyAbsent(run, network, node)) return;
    for (let other = 0; other < size; other++) {
      // What a node without a pod has passed says nothing of pods.
      for (const at of [line * size + other, other * size + line]) cells[at] = Math.max(cells[at], UNCHECKED);
    }
  });
  return { size, cells, lit, nodes, lineOf, names: nodes.map((node) => run.nodes[node].name) };
}

// An absent node may have belonged to any network, so it stays in sight.
function nodesIn(run, network) {
  const members = new Set(run.addresses.filter((address) => address.network === network).map((address) => address.node));
  return [...run.nodes.keys()].filter((node) => members.has(node) || whyAbsent(run, network, node));
}

const troubled = (verdict) => verdict >= UNCHECKED && verdict <= FAILED;
const ofInterest = (grid, at) => (grid.lit ? grid.lit[at] === 1 : troubled(grid.cells[at]));

// affectedNodes leaves out the bystanders too: one dead node gives every other a failed cell. A bystander
// has trouble only with nodes that have far more. One stays if such a node would have no cell to show.
function affectedNodes(grid) {
  const eachTrouble = (visit) => grid.cells.forEach((_, at) => ofInterest(grid, at) && visit(Math.floor(at / grid.size), at % grid.size));
  const troubles = new Uint32Array(grid.size), kept = new Set(), shown = new Set();
  eachTrouble((from, to) => { troubles[from]++; troubles[to]++; });
  eachTrouble((from, to) => {
    if (troubles[from] * 4 >= troubles[to]) kept.add(from);
    if (troubles[to] * 4 >= troubles[from]) kept.add(to);
  });
  eachTrouble((from, to) => kept.has(from) && kept.has(to) && shown.add(from).add(to));
  eachTrouble((from, to) => {
    if (!shown.has(kept.has(from) ? from : to)) for (const set of [kept, shown]) set.add(from).add(to);
  });
  return grid.nodes.filter((_, line) => kept.has(line));
}

// tileAt sums up a square of cells by its worst, a lit one first. It has passed only if every cell has.
function tileAt(grid, top, left, side) {
  let at = top * grid.size + left, rank = -1, gaps = false;
  for (let row = top; row < Math.min(top + side, grid.size); row++) {
    for (let column = left; column < Math.min(left + side, grid.size); column++) {
      const here = row * grid.size + column, verdict = grid.cells[here];
      if (verdict === SELF) continue;
      gaps ||= verdict === NONE;
      const weight = verdict + (grid.lit?.[here] ? FAILED : 0);
      if (weight > rank) [at, rank] = [here, weight];
    }
  }
  return { at, verdict: grid.cells[at] === PASSED && gaps ? MIXED : grid.cells[at], lit: grid.lit?.[at] === 1 };
}

// nextTrouble returns the first cell of interest after one, going round, or -1.
function nextTrouble(grid, after) {
  for (let step = 1; step <= grid.cells.length; step++) {
    const at = (after + step) % grid.cells.length;
    if (ofInterest(grid, at)) return at;
  }
  return -1;
}
