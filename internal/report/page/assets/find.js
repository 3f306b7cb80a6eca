// Finding a node by its name, or by any of its addresses.

// plainAddress drops a prefix length, and spells an IPv6 address as Go does.
function plainAddress(text) {
  const bare = text.replace(/\/\d+( .*)?$/, "").replace(/^\[(.*)\]$/, "$1"), url = `http://[${bare}]`;
  return URL.canParse(url) ? new URL(url).hostname.slice(1, -1) : bare;
}

// locate returns the node that a text means, and a network that has it: the one shown, if that will do.
function locate(run, wanted) {
  const ip = plainAddress(wanted), shownFirst = run.addresses.toSorted((a, b) => (b.network === state.network) - (a.network === state.network));
  const named = (fits) => run.nodes.findIndex((node) => fits(node.name.toLowerCase()));
  const exact = named((name) => name === wanted), checked = exact < 0 && shownFirst.find((address) => address.ip === ip);
  if (checked) return checked;
  const holder = run.nodes.findIndex((node) => node.interfaces?.some((line) => plainAddress(line.cells[1]) === ip));
  const node = [exact, holder, named((name) => name.includes(wanted))].find((found) => found >= 0);
  if (node === undefined) return null;
  return { node, network: run.nodes[node].absent ? state.network : shownFirst.find((address) => address.node === node)?.network };
}

// findNode goes to a node's worst cell.
function findNode(text) {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return;
  const found = locate(state.run, wanted);
  if (!found?.network) {
    $("find").setCustomValidity(found ? `No address of ${state.run.nodes[found.node].name} was checked.` : "No node has that name or address.");
    return $("find").reportValidity();
  }
  actions.network(found.network);
  drawChoices();
  updateGrid();
  if (!map.grid.lineOf.has(found.node)) $("affected").checked = false;
  updateGrid();
  chooseCell(worstCellOf(found.node));
  zoomTo(Math.min(map.span, 2 * CLOSEST));
  $("map").focus();
}

// worstCellOf prefers a cell whose cause lies on the node itself.
function worstCellOf(node) {
  const { run } = state, { size, cells, lineOf } = map.grid, line = lineOf.get(node), port = run.ports.indexOf(state.port), blamed = new Set();
  const lineAt = (address) => lineOf.get(run.addresses[address].node);
  for (const v of inNetwork(run, run.verdicts, state.network)) {
    if (run.findings[v.finding]?.node !== run.nodes[node].name || (port >= 0 && !v.ports.includes(port))) continue;
    eachIn(v.destinations, (destination) => blamed.add(lineAt(v.source) * size + lineAt(destination)));
  }
  const badness = (at) => (cells[at] === SELF ? -1 : cells[at] + (blamed.has(at) ? FAILED : 0));
  const own = [...Array(size).keys()].flatMap((other) => [line * size + other, other * size + line]);
  return own.reduce((worst, at) => (badness(at) > badness(worst) ? at : worst));
}

function wireFind() {
  $("find").addEventListener("input", () => $("find").setCustomValidity(""));
  $("find").addEventListener("keydown", ({ key }) => {
    if (key !== "Enter") return;
    findNode($("find").value);
    draw();
  });
}
