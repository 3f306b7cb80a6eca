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
  const { size, cells, lineOf } = map.grid, line = lineOf.get(found.node), badness = (at) => (cells[at] === SELF ? -1 : cells[at]);
  const own = [...Array(size).keys()].flatMap((other) => [line * size + other, other * size + line]);
  chooseCell(own.reduce((worst, at) => (badness(at) > badness(worst) ? at : worst)));
  zoomTo(Math.min(map.span, 2 * CLOSEST));
  $("map").focus();
}
