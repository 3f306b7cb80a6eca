// Painting the map. Each verdict has a shape as well as a colour.

const SMALLEST_TILE = 8, LARGEST_TILE = 40, LABEL_PITCH = 13, LONGEST_LABEL = 18;

function palette() {
  const style = getComputedStyle(document.documentElement);
  const names = ["paper", "panel", "rule", "ink", "faint", "veil", "passed", "passed-fill", "failed", "warning", "warning-fill", "mono"];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

// sharpen sizes a canvas in CSS pixels, and returns its cleared context.
function sharpen(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function paintTile(pen, colors, verdict, x, y, side) {
  const box = (color) => { pen.fillStyle = color; pen.fillRect(x, y, side, side); };
  const trace = (...points) => points.forEach(([u, v], i) => pen[i ? "lineTo" : "moveTo"](x + u * side, y + v * side));
  const stroke = (color, ...lines) => {
    pen.beginPath();
    lines.forEach((line) => trace(...line));
    Object.assign(pen, { strokeStyle: color, lineWidth: clamp(side / 16, 1, 2) }).stroke();
  };
  const wedge = (color, ...points) => { pen.beginPath(); trace(...points); pen.fillStyle = color; pen.fill(); };
  switch (verdict) {
    case PASSED:
      box(colors["passed-fill"]);
      if (side >= 12) stroke(colors.passed, [[0.33, 0.52], [0.45, 0.64], [0.68, 0.37]]);
      else stroke(colors.passed, [[0.42, 0.5], [0.58, 0.5]]);
      break;
    case MIXED:
      box(colors.panel);
      wedge(colors.faint, [0, 0.6], [0.4, 1], [0, 1]);
      break;
    case UNCHECKED:
      box(colors.panel);
      stroke(colors.faint, [[0, 0.5], [0.5, 0]], [[0, 1], [1, 0]], [[0.5, 1], [1, 0.5]]);
      break;
    case PARTIAL:
      box(colors["warning-fill"]);
      wedge(colors.warning, [1, 0], [1, 1], [0, 1]);
      break;
    case FAILED:
      box(colors.failed);
      stroke(colors.paper, [[0.32, 0.32], [0.68, 0.68]], [[0.68, 0.32], [0.32, 0.68]]);
      break;
    case SELF:
      stroke(colors.rule, [[0, 0], [1, 1]]);
      break;
    default:
      box(colors.panel);
  }
}

const shortened = (name) => ([...name].length > LONGEST_LABEL ? `${[...name].slice(0, 8).join("")}…${[...name].slice(-9).join("")}` : name);

// layOut fits span nodes on each side. Where a cell would be too small to see, a tile stands for several.
function layOut(grid, span) {
  const longest = grid.names.reduce((most, name) => Math.max(most, Math.min(name.length, LONGEST_LABEL)), 0);
  const labelWidth = Math.ceil(longest * 6.7) + 10, margin = Math.max(labelWidth, 66);
  const room = clamp($("paths").clientWidth - margin - 4, 160, 560);
  const perTile = Math.max(1, Math.ceil(span / Math.floor(room / SMALLEST_TILE))), tiles = Math.ceil(span / perTile);
  const pitch = Math.min(LARGEST_TILE, Math.floor(room / Math.max(tiles, 1))), upright = labelWidth - 6 <= pitch;
  return { left: margin, top: upright ? 22 : labelWidth, upright, perTile, tiles, pitch };
}

// paintMap returns the verdicts that it has drawn.
function paintMap(canvas, { grid, layout, row, column }, cursor) {
  const { left, top, perTile, tiles, pitch } = layout, colors = palette(), drawn = new Set();
  const width = left + tiles * pitch + 4, height = top + tiles * pitch + 4, pen = sharpen(canvas, width, height);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const side = pitch - (pitch >= 20 ? 2 : 1);
  for (let y = 0; y < tiles && row + y * perTile < grid.size; y++) {
    for (let x = 0; x < tiles && column + x * perTile < grid.size; x++) {
      const tile = tileAt(grid, row + y * perTile, column + x * perTile, perTile);
      paintTile(pen, colors, tile.verdict, left + x * pitch, top + y * pitch, side);
      if (grid.lit && !tile.lit) Object.assign(pen, { fillStyle: colors.veil }).fillRect(left + x * pitch, top + y * pitch, side, side);
      drawn.add(tile.verdict);
    }
  }

  const tileOf = (line, first) => (line >= first && line < first + tiles * perTile ? Math.floor((line - first) / perTile) : -1);
  const [y, x] = cursor ? [tileOf(cursor[0], row), tileOf(cursor[1], column)] : [-1, -1];
  pen.textBaseline = "middle";
  paintLabels(pen, colors, grid, layout, row, y, cursor?.[0], (text, offset) => {
    pen.textAlign = "right";
    pen.fillText(text, left - 6, top + offset);
  });
  paintLabels(pen, colors, grid, layout, column, x, cursor?.[1], (text, offset) => {
    pen.save();
    pen.translate(left + offset, top - (layout.upright ? 10 : 6));
    if (!layout.upright) pen.rotate(-Math.PI / 2);
    pen.textAlign = layout.upright ? "center" : "left";
    pen.fillText(text, 0, 0);
    pen.restore();
  });
  Object.assign(pen, { font: `10px ${colors.mono}`, fillStyle: colors.faint, textAlign: "right" }).fillText("from \\ to", left - 6, top - 10);
  if (x >= 0 && y >= 0) {
    for (const [strokeStyle, lineWidth] of [[colors.paper, 4], [colors.ink, 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(left + x * pitch - 1, top + y * pitch - 1, side + 2, side + 2);
    }
  }
  return drawn;
}

// paintLabels names as many tiles as there is room for, and always the cursor's node.
function paintLabels(pen, colors, grid, { perTile, tiles, pitch }, first, cursorTile, cursorLine, write) {
  const every = Math.ceil(LABEL_PITCH / pitch) * (perTile > 1 ? 2 : 1);
  for (let tile = 0; tile < tiles && first + tile * perTile < grid.size; tile++) {
    const current = tile === cursorTile, crowded = cursorTile >= 0 && Math.abs(tile - cursorTile) * pitch < LABEL_PITCH;
    if (!current && (tile % every || crowded)) continue;
    Object.assign(pen, { font: `${current ? "bold " : ""}11px ${colors.mono}`, fillStyle: current ? colors.ink : colors.faint });
    write(shortened(grid.names[current ? cursorLine : first + tile * perTile]), (tile + 0.5) * pitch - 1);
  }
}
