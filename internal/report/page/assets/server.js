// Following a server. The fragment names the run that is shown, and the one that it is compared against.

const POLL = 2000, PATIENCE = 20000, RUNS_AT_A_TIME = 30, MOST_RUNS = 1000, LONGEST_COMPLAINT = 500;
const STALE_WITHOUT_SCHEDULE = 600000, SOONEST_STALE = 10000;

const server = {
  runs: [], limit: RUNS_AT_A_TIME, more: false, volatile: false, setAside: [],
  pinned: null, against: null, other: null, diff: null, diffOf: null, diffError: null,
  heard: null, // when it last listed its runs, by this browser's clock
  ahead: 0, // its clock, of this browser's
  unreachable: null, runError: null, turn: 0,
};

async function ask(route) {
  const response = await fetch(new URL(route, location.origin + location.pathname), { signal: AbortSignal.timeout(PATIENCE) });
  if (response.status === 401) throw new Error("It wants another password. Reload the page to give it.");
  if (!response.ok) throw new Error(await complaintOf(response));
  if (!isOfType(response, "application/json")) throw new Error("Something else answers in its place, such as a proxy that wants a login. Reload the page.");
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  server.ahead = Math.abs(ahead) > 2000 ? ahead : 0; // The header counts whole seconds.
  return response.json();
}

const isOfType = (response, type) => response.headers.get("Content-Type")?.startsWith(type);

// complaintOf quotes only what the server itself would send, a line of text. A proxy sends a page.
async function complaintOf(response) {
  const text = isOfType(response, "text/plain") ? (await response.text()).trim() : "";
  if (text && text.length <= LONGEST_COMPLAINT && !/\n|^</.test(text)) return text;
  return `${[502, 503, 504].includes(response.status) ? "A proxy in front of it answers" : "The answer came"} with status ${response.status}.`;
}

const scheduledRuns = () => server.runs.filter((entry) => entry.origin === "RUN_ORIGIN_SCHEDULED");
// A pass of `nodes` or `probe` must not stand for the network.
const coversMesh = (entry) => entry.kind !== "RUN_KIND_NODES" && entry.kind !== "RUN_KIND_PROBE";
const newestRun = () => scheduledRuns()[0] ?? server.runs.find(coversMesh) ?? server.runs[0];

// staleAfter is three of the schedule's intervals, as the last few runs show them.
function staleAfter() {
  const starts = scheduledRuns().slice(0, 6).map((entry) => Date.parse(entry.started));
  const gaps = starts.slice(1).map((start, i) => starts[i] - start).sort((a, b) => a - b);
  return gaps.length ? Math.max(3 * gaps[Math.floor((gaps.length - 1) / 2)], SOONEST_STALE) : STALE_WITHOUT_SCHEDULE;
}

const runAge = () => Date.now() + server.ahead - Date.parse(state.run.ended);

// caveat says why what is shown may not be how things are, or is null.
function caveat() {
  const follow = [" ", button("link", "follow", "", null, "Follow the newest run")];
  if (server.unreachable || (server.heard && Date.now() - server.heard > PATIENCE)) {
    return [el("b", "The server cannot be reached. "), server.heard && `It last answered at ${clock(server.heard + server.ahead)}. `, server.unreachable];
  }
  if (server.runError) return [el("b", "The run cannot be shown. "), server.runError, server.pinned && follow];
  if (!state.run) return server.heard && !server.runs.length ? ["The server has no run yet. Start it with --spec, or order one with probemeshctl --server."] : ["Loading…"];
  if (server.pinned) return [el("b", "Not live. "), "This page stays on the run that you chose.", follow];
  if (runAge() > staleAfter()) return [el("b", "Stale. "), `This run is over ${lapse(staleAfter())} old, and the network may have changed since.`];
  if (server.runs.length && !coversMesh(newestRun())) return [el("b", "Not the whole network. "), "The runs listed checked only the members, or one pair."];
  if (newestRun()?.id !== state.run.id && !getSelection().isCollapsed) return [el("b", "Paused. "), "A newer run waits while you have text selected."];
  return null;
}

// refresh brings the page in line with the server and the reader's choice. A later call overtakes an earlier one.
async function refresh() {
  const turn = ++server.turn;
  const step = async (failure, route, use) => {
    const [answer, error] = await ask(route).then((value) => [value, null], (cause) => [null, cause.message]);
    if (turn !== server.turn) return false;
    server[failure] = error;
    if (!error) use(answer);
    return !error;
  };
  const listed = await step("unreachable", `api/runs?limit=${server.limit}`, ({ runs = [], more, volatile, setAside = [] }) =>
    Object.assign(server, { runs, more: more && server.limit < MOST_RUNS, volatile, setAside, heard: Date.now() }));

  const wanted = server.pinned ?? (state.run && !getSelection().isCollapsed ? state.run.id : newestRun()?.id);
  if (wanted === state.run?.id) server.runError = null;
  else if (listed && wanted) await step("runError", `api/runs/${encodeURIComponent(wanted)}`, showRun);
  if (turn !== server.turn) return;

  const pair = state.run && server.against && server.against !== state.run.id && comparedPair();
  if (!pair) Object.assign(server, { diff: null, diffOf: null, diffError: null });
  else if (listed && pair !== server.diffOf) {
    const answered = await step("diffError", `api/diff?${pair}`, keepDiff);
    if (answered && pair !== comparedPair()) return refresh();
    if (answered) server.diffOf = pair;
    else if (server.diffError) Object.assign(server, { diff: null, diffOf: null });
  }
  if (turn !== server.turn) return;
  if (state.run && !server.runError) history.replaceState({ following: !server.pinned }, "", fragment(state.run.id));
  drawHeader();
  if (state.run) drawHistory();
}

function showRun(view) {
  const before = state.run;
  state.run = openRun(view);
  if (server.pinned) server.pinned = view.id; // The fragment may have said "latest".
  if (before && before.result !== view.result) speak(`${view.result}: ${view.totals}`);
  draw();
}

// comparedPair puts the earlier run first, as far as it knows when the other began.
function comparedPair() {
  const other = [...server.runs, server.other].find((entry) => entry?.id === server.against), ids = [server.against, state.run.id];
  const [from, to] = other && Date.parse(other.started) > Date.parse(state.run.started) ? ids.reverse() : ids;
  return String(new URLSearchParams({ from, to }));
}

// keepDiff learns which run a link meant, and when that began. A link may give the start of an ID, or a run that is not listed.
function keepDiff(diff) {
  server.other = diff.to.id === state.run.id ? diff.from : diff.to;
  Object.assign(server, { against: server.other.id, diff: JSON.parse(JSON.stringify(diff), visible) });
}

// A diff has the hosts' text as it came. Its control characters must steer neither the page nor, pasted, a terminal.
const visible = (_, value) =>
  (typeof value === "string" ? value.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`) : value);

const fragment = (run) => `#${new URLSearchParams({ run, ...(server.against && { against: server.against }) })}`;

// readFragment pins a run that a link names. The tab that wrote the link goes on following, also after a reload.
function readFragment() {
  const named = (key) => new URLSearchParams(location.hash.slice(1)).get(key)?.trim() || null;
  Object.assign(server, { pinned: history.state?.following ? null : named("run"), against: named("against") });
}

function choose(change) {
  Object.assign(server, change);
  history.pushState({ following: !server.pinned }, "");
  refresh();
}

// Showing the other run of a comparison keeps the comparison.
actions.show = (id) => choose({ pinned: id, against: server.against === id ? state.run.id : server.against });
actions.follow = () => choose({ pinned: null });
actions.compare = (id) => choose({ against: server.against === id ? null : id });
actions.older = () => { server.limit = Math.min(2 * server.limit, MOST_RUNS); refresh(); };

async function followServer() {
  readFragment();
  addEventListener("popstate", () => { readFragment(); refresh(); });
  document.addEventListener("visibilitychange", () => document.hidden || refresh()); // A hidden tab's timers are slowed.
  for (;;) {
    await refresh();
    await new Promise((resume) => setTimeout(resume, POLL));
  }
}
