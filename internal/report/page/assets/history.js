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
    el("ul.runs", server.runs.map(historyRow)),
    server.more && button("link.more", "older", "", null, "Show older runs"),
    server.setAside.map((file) => el("p.faint.more", setAsideAccount(file), " Delete that file to end this notice.")),
    server.volatile && el("p.faint.more", "The server has no folder to write to, so this history ends with it. Give it a --data-dir."));
  const hint = server.against === state.run.id ? "That is the run shown. Compare another with it." : "Compare a run with the one shown, to see what appeared, what cleared, and how the hosts changed.";
  fill($("diff"), server.diff ? diffAccount(server.diff) : el("p.faint", server.diffError ?? hint));
}

function historyRow(entry) {
  const result = enumWords(entry.summary?.result, "RESULT_"), shown = entry.id === state.run.id;
  const kind = entry.origin === "RUN_ORIGIN_SCHEDULED" ? "scheduled" : enumWords(entry.kind, "RUN_KIND_");
  return el("li", { "aria-current": shown && "true" }, mark(RESULT_MARKS[result]),
    el("div",
      el("p", button("link.mono", "show", entry.id, null, entry.id), " ", el("span.faint", [clock(entry.started), kind].filter(Boolean).join(" · ")),
        entry.novelty === "NOVELTY_CHANGED" && [" ", el("b.warning", "changed")]),
      runStory(entry, result).map((line) => el(entry.novelty === "NOVELTY_SAME" ? "p.faint" : "p", line))),
    shown ? el("span.faint", "shown") : button("", "compare", entry.id, entry.id === server.against, "Compare"));
}

// runStory names a run's faults, by their codes if its entry has no more.
function runStory({ headlines, codes, errors = 0, warnings = 0, kind, summary: { nodes = 0, paths = 0, passed = 0 } = {} }, result) {
  const unnamed = errors + warnings - (headlines?.length ?? 0);
  if (headlines) return [...headlines, ...(unnamed > 0 ? [`and ${count(unnamed, "more finding")}`] : [])];
  if (codes) return [codes.join(", ")];
  return [`${result}: ${kind === "RUN_KIND_NODES" ? count(nodes, "node") : `${number(passed)} of ${count(paths, "path")} passed`}`];
}

function diffAccount({ from, to, findings, hostChanges = [], notes = [] }) {
  const [changes, more] = folded("diff", findings, 12), [hosts, moreHosts] = folded("hosts", hostChanges, 20);
  const run = (entry) => [el("code", entry.id), ` (${clock(entry.started)}${entry.id === state.run.id ? ", shown" : ""})`];
  return [
    el("p", "From the earlier run ", run(from), " to the later run ", run(to)),
    findings.length ? changes.map((change, at) => changeCard(change, at, hostChanges)) : el("p", "Neither run has a finding."), more,
    el("h3", hostChanges.length ? "Host changes" : "No host changed."),
    hosts.length > 0 && table(["node", "interface", "what", "change"], hosts.map((change) => ({ cells: hostChangeCells(change) }))), moreHosts,
    notes.map((note) => el("p.faint", "Note: ", note)),
  ];
}

function changeCard({ fate, finding, detail, hostChanges: beside = [] }, at, hostChanges) {
  const [kind, word] = FATES[fate], few = 4;
  const byNode = Map.groupBy(finding.waived ? [] : finding.commands ?? [], ({ node }) => node);
  const blocks = [...byNode].map(([node, commands]) => ({ nodes: [node], lines: commands.map(({ command }) => command) }));
  return el("article.card.finding",
    el("h3", mark(kind), el("span", el(`span.${kind ?? "faint"}`, word, ": "), finding.message), el("code.aside", finding.code)),
    (fate === "FATE_APPEARED" || fate === "FATE_CHANGED") && findingBody({ ...finding, key: `change ${at}`, blocks }),
    detail && el("p", el("span.faint", "Since then: "), detail),
    beside.slice(0, few).map((i) => el("p", el("span.faint", "Meanwhile: "), hostChangeCells(hostChanges[i]).filter(Boolean).join(" "))),
    beside.length > few && el("p.faint", `Meanwhile: ${beside.length - few} more, below`));
}

const hostChangeCells = ({ node, interface: device, aspect, before, after }) =>
  [node, device, enumWords(aspect, "ASPECT_"), !before ? `new: ${after}` : !after ? `gone: ${before}` : `${before} → ${after}`];
