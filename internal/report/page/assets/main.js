// The header, and the start of the page.

const embedded = JSON.parse($("run").textContent);

function drawHeader() {
  const { run } = state, notice = embedded ? null : caveat();
  fill($("notice"), notice);
  fill($("damage"), !embedded && recentDamage());
  if (!run) return;
  const verdict = `${notice ? "was " : ""}${run.result.toUpperCase()}`;
  document.title = `${verdict} · probemesh`;
  fill($("verdict"), el(`strong.${notice ? "outdated" : run.result}`, mark(notice ? null : RESULT_MARKS[run.result]), verdict), " ", run.totals);
  fill($("age"), el("code", run.id), ` · ${clock(run.started)} · `, el("b", `${lapse(runAge())} ago`));
}

function draw() {
  drawHeader();
  if (!state.run) return;
  $("main").hidden = false;
  const focused = document.activeElement;
  drawFindings();
  drawTables();
  drawMap();
  drawCell();
  drawNodes();
  if (!embedded) drawHistory();
  if (focused.isConnected && !focused.checkVisibility()) focusNear(focused);
}

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-action]");
  if (!control || (control.tagName !== "BUTTON" && !getSelection().isCollapsed)) return; // Selecting text is no click.
  actions[control.dataset.action](control.dataset.value);
  draw();
});
$("filter").addEventListener("input", drawNodes);
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
wireMap();
wireFind();
setInterval(drawHeader, 1000);

$("fallback").remove();
$("top").hidden = false;
if (embedded) state.run = openRun(embedded);
else followServer();
draw();
