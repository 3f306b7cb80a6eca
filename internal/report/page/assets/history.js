// The stored runs, and the comparison of two. Both are in the protojson form of history.proto.

const RESULT_MARKS = { pass: "passed", fail: "failed", inconclusive: "unchecked" };
const FATES = {
  FATE_APPEARED: ["failed", "Appeared"], FATE_CHANGED: ["warning", "Changed"], FATE_UNVERIFIED: ["unchecked", "Not shown to be gone"],
  FATE_CLEARED: ["passed", "Cleared"], FATE_REMAINS: [null, "Still there"],
};

// The header tells of damage for a week. The history does for as long as the file is there.
const DAMAGE_IS_NEWS = 7 * 24 * 3600 * 1000;

const setAsideAccount = ({ path, time }) =>
  [`Runs from before ${clock(time)} may be missing: the history was damaged or replaced. The server set it aside as `, el("code", path), "."];

function recentDamage() {
  const file = server.setAside.at(-1);
  return file && Date.now() + server.ahead - Date.parse(file.time) < DAMAGE_IS_NEWS && setAsideAccount(file);
}

function drawHistory() {
  $("past").hidden = false;
  fill($("history"),
    el("table", el("tr", ["", "run", "started", "by", "result", ""].map((head) => el("th", head))), server.runs.map(historyRow)),
    server.more && button("link.more", "older", "", null, "Show older runs"),
    server.setAside.map((file) => el("p.faint.more", setAsideAccount(file), " Delete that file to end this notice.")),
    server.volatile && el("p.faint.more", "The server has no folder to write to, so this history ends with it. Give it a --data-dir."));
  fill($("diff"), server.diff ? diffAccount(server.diff) : el("p.faint", server.diffError ?? "Compare a run with the one shown, to see what appeared, what cleared, and how the hosts changed."));
}

function historyRow(entry) {
  const result = enumWords(entry.summary?.result, "RESULT_"), shown = entry.id === state.run.id;
  const counts = [entry.errors && count(entry.errors, "cause"), entry.warnings && count(entry.warnings, "warning")].filter(Boolean);
  return el("tr", { "aria-current": shown && "true" },
    el("td", mark(RESULT_MARKS[result])), el("td.mono", button("link", "show", entry.id, null, entry.id)),
    el("td", clock(entry.started)), el("td.faint", enumWords(entry.origin, "RUN_ORIGIN_")),
    el("td", { title: entry.codes?.join(", ") }, [result, ...counts].join(", ")),
    el("td", shown ? "shown" : button("", "compare", entry.id, entry.id === server.against, "Compare")));
}

function diffAccount({ from, to, findings, hostChanges = [], notes = [] }) {
  const [changes, more] = folded("diff", findings, 12), [hosts, moreHosts] = folded("hosts", hostChanges, 20);
  const run = (entry) => [el("code", entry.id), ` (${clock(entry.started)})`];
  return [
    el("p", "From ", run(from), " to ", run(to)),
    findings.length ? changes.map((change) => changeCard(change, hostChanges)) : el("p", "Neither run has a finding."), more,
    el("h3", hostChanges.length ? "Host changes" : "No host changed."),
    hosts.length > 0 && table(["node", "interface", "what", "change"], hosts.map((change) => ({ cells: hostChangeCells(change) }))), moreHosts,
    notes.map((note) => el("p.faint", "Note: ", note)),
  ];
}

function changeCard({ fate, finding, detail, hostChanges: beside = [] }, hostChanges) {
  const [kind, word] = FATES[fate], few = 4;
  return el("article.card.finding",
    el("h3", mark(kind), el("span", el(`span.${kind ?? "faint"}`, word, ": "), finding.message), el("code.aside", finding.code)),
    (fate === "FATE_APPEARED" || fate === "FATE_CHANGED") && findingBody(finding),
    detail && el("p", el("span.faint", "Since then: "), detail),
    beside.slice(0, few).map((at) => el("p", el("span.faint", "Meanwhile: "), hostChangeCells(hostChanges[at]).filter(Boolean).join(" "))),
    beside.length > few && el("p.faint", `Meanwhile: ${beside.length - few} more, below`));
}

const hostChangeCells = ({ node, interface: device, aspect, before, after }) =>
  [node, device, enumWords(aspect, "ASPECT_"), !before ? `new: ${after}` : !after ? `gone: ${before}` : `${before} → ${after}`];
