// The map's controls: what it covers, zooming and panning, and choosing a cell.

const CLOSEST = 14; // nodes on a side

// The map shows span nodes on each side, from a row and a column. If seeking, it moves to the chosen cell.
const map = { grid: null, basis: [], layout: null, span: Infinity, row: 0, column: 0, seeking: false };

const meaning = (verdict) => ({
  [PASSED]: "pass", [PARTIAL]: "some flows fail", [FAILED]: "fail", [UNCHECKED]: "unchecked",
  [MIXED]: "some pairs pass, the rest not checked", [NONE]: state.run.sampled ? "not in the sample" : "no path asked for", [SELF]: "the same node",
})[verdict];

function drawMap() {
  $("paths").hidden = state.run.networks.length === 0;
  if ($("paths").hidden) return;
  drawChoices();
  updateGrid();

  const { grid } = map, cursor = cursorLines(), span = Math.min(map.span, grid.size);
  map.layout = layOut(grid, span);
  ["row", "column"].forEach((axis, i) => {
    if (map.seeking && cursor) map[axis] = clamp(map[axis], cursor[i] - span + 1, cursor[i]);
    map[axis] = clamp(Math.round(map[axis]), 0, grid.size - span);
  });
  map.seeking = false;
  drawLegend(paintMap($("map"), map, cursor));

  const { perTile } = map.layout;
  fill($("scale"), span < grid.size ? `${number(span)} of ${count(grid.size, "node")} on each side; drag to pan.` : `${count(grid.size, "node")}.`,
    perTile > 1 && ` A tile shows the worst of ${perTile} × ${perTile} pairs.`);
  drawLit();
}

// drawLit counts what the chosen network and port leave of a finding's paths.
function drawLit() {
  const { run } = state, at = chosenFinding(), finding = run.findings[at];
  if (!finding) return fill($("lit"));
  const lit = pathsIn(inNetwork(run, run.verdicts, state.network).filter((v) => v.finding === at), run.ports.indexOf(state.port));
  const tally = lit < finding.paths ? `${number(lit)} of its ${count(finding.paths, "path")}` : count(lit, "path");
  fill($("lit"), el("b", `${tally} lit: `), finding.message, " ", button("link", "light", finding.key, null, "Clear"));
}

function updateGrid() {
  const { run, network } = state, port = run.ports.indexOf(state.port), finding = chosenFinding();
  const basis = [run, network, port, finding, $("affected").checked];
  if (basis.every((part, i) => part === map.basis[i])) return;
  map.basis = basis;
  map.grid = newGrid(run, network, port, finding, nodesIn(run, network));
  if ($("affected").checked) {
    const shown = inNetwork(run, run.verdicts, network).filter((v) => (port < 0 || v.ports.includes(port)) && (finding < 0 || v.finding === finding));
    const pairOfEachCause = [...Map.groupBy(shown, (v) => v.finding).values()].flatMap(([v]) => [v.source, v.destinations[0]]);
    const affected = new Set([
      ...affectedNodes(map.grid), ...pairOfEachCause.map((address) => run.addresses[address].node), ...(state.cell ?? []).map((name) => run.nodeAt.get(name)),
    ]);
    map.grid = newGrid(run, network, port, finding, map.grid.nodes.filter((node) => affected.has(node)));
  }
}

function drawLegend(drawn) {
  const colors = palette();
  $("legend").replaceChildren(...[PASSED, PARTIAL, FAILED, UNCHECKED, MIXED, NONE].filter((verdict) => drawn.has(verdict)).map((verdict) => {
    const swatch = el("canvas");
    paintTile(sharpen(swatch, 14, 14), colors, verdict, 0, 0, 14);
    return el("span", swatch, meaning(verdict));
  }));
}

// cursorLines returns the row and the column of the chosen cell, or null if the map does not have it.
function cursorLines() {
  const lines = state.cell?.map((name) => map.grid.lineOf.get(state.run.nodeAt.get(name)));
  return lines && !lines.includes(undefined) ? lines : null;
}

function chooseCell(at) {
  const { names, size, cells } = map.grid;
  state.cell = [names[Math.floor(at / size)], names[at % size]];
  state.path = null;
  map.seeking = true;
  speak(`${state.cell[0]} to ${state.cell[1]}: ${meaning(cells[at])}`);
}

// zoomTo keeps the chosen cell, or else the middle, in the middle.
function zoomTo(span) {
  const before = Math.min(map.span, map.grid.size), [row, column] = cursorLines() ?? [map.row + before / 2, map.column + before / 2];
  span = Math.max(Math.round(span), CLOSEST);
  Object.assign(map, span >= map.grid.size ? { span: Infinity } : { span, row: row - span / 2, column: column - span / 2 });
}

const zoomBy = (factor) => zoomTo(Math.min(map.span, map.grid.size) / factor);

function moveCursor(down, right) {
  const { grid, layout: { perTile } } = map, cursor = cursorLines();
  if (!cursor) return chooseCell(tileAt(grid, map.row, map.column, perTile).at);
  const move = (line, first, tiles) => {
    const moved = first + (Math.floor((line - first) / perTile) + tiles) * perTile;
    return Math.max(0, moved < grid.size ? moved : moved - tiles * perTile);
  };
  chooseCell(tileAt(grid, move(cursor[0], map.row, down), move(cursor[1], map.column, right), perTile).at);
}

function seekTrouble() {
  const [row, column] = cursorLines() ?? [0, 0], at = nextTrouble(map.grid, row * map.grid.size + column);
  if (at < 0) speak("No cell here has trouble.");
  else chooseCell(at);
}

const MAP_KEYS = {
  ArrowUp: () => moveCursor(-1, 0), ArrowDown: () => moveCursor(1, 0), ArrowLeft: () => moveCursor(0, -1), ArrowRight: () => moveCursor(0, 1),
  "+": () => zoomBy(2), "=": () => zoomBy(2), "-": () => zoomBy(0.5), 0: () => zoomTo(Infinity), n: seekTrouble,
  Escape: () => Object.assign(state, { finding: null, cell: null, networkChosen: true }),
};

// cellUnder returns the cell that the tile under the pointer shows, or -1.
function cellUnder({ offsetX, offsetY }) {
  const { left, top, pitch, perTile, tiles } = map.layout, y = Math.floor((offsetY - top) / pitch), x = Math.floor((offsetX - left) / pitch);
  const row = map.row + y * perTile, column = map.column + x * perTile;
  if (Math.min(x, y) < 0 || Math.max(x, y) >= tiles || Math.max(row, column) >= map.grid.size) return -1;
  return tileAt(map.grid, row, column, perTile).at;
}

function wireMap() {
  const on = (id, type, handle) => $(id).addEventListener(type, (event) => { handle(event); draw(); });
  on("port", "change", () => Object.assign(state, { port: $("port").value, path: null }));
  on("affected", "change", () => { map.span = Infinity; });
  on("zoom-in", "click", () => zoomBy(2));
  on("zoom-out", "click", () => zoomBy(0.5));
  on("fit", "click", () => zoomTo(Infinity));
  on("map", "dblclick", () => zoomBy(4));
  on("map", "keydown", (event) => {
    if (!Object.hasOwn(MAP_KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey || map.grid.size === 0) return;
    event.preventDefault();
    MAP_KEYS[event.key]();
  });

  let drag = null;
  on("map", "pointerdown", ({ clientX, clientY }) => { drag = { clientX, clientY, row: map.row, column: map.column, moved: false }; });
  on("map", "click", (event) => !drag?.moved && cellUnder(event) >= 0 && chooseCell(cellUnder(event)));
  $("map").addEventListener("pointermove", (event) => {
    const at = cellUnder(event), { names, size, cells } = map.grid;
    $("map").title = at < 0 ? "" : `${names[Math.floor(at / size)]} → ${names[at % size]}: ${meaning(cells[at])}`;
    if (!drag || !event.buttons) return;
    const right = event.clientX - drag.clientX, down = event.clientY - drag.clientY, scale = map.layout.perTile / map.layout.pitch;
    drag.moved ||= Math.hypot(right, down) > 4;
    if (!drag.moved) return;
    Object.assign(map, { row: drag.row - down * scale, column: drag.column - right * scale });
    drawMap();
  });
}
