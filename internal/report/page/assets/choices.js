// The choice of a network and of a port.

// drawChoices shows the worst network until the reader has chosen one, or a cell.
function drawChoices() {
  const { run } = state, few = 8;
  if (!networkOf(run, state.network) || !(state.cell || state.networkChosen)) state.network = worstFirst(run)[0].key;
  const [networks, more] = folded("networks", run.networks.length > few ? worstFirst(run) : run.networks, few);
  fill($("networks"), [...new Set([...networks, networkOf(run, state.network)])].map(networkTab), more);

  const ports = portsIn(run, state.network), worstOn = [];
  for (const v of inNetwork(run, run.verdicts, state.network)) {
    for (const port of v.ports) worstOn[port] = Math.max(worstOn[port] ?? NONE, v.verdict);
  }
  if (!ports.includes(state.port)) state.port = "";
  const option = (value, verdict) => el("option", { value }, value, verdict ? ` ${GLYPHS[VERDICTS[verdict]]}` : null);
  fill($("port"), el("option", { value: "" }, "all"), ports.map((port) => option(port, worstOn[run.ports.indexOf(port)])));
  if ($("port").value !== state.port) $("port").value = state.port;
}

const TROUBLE_WORDS = { failed: "affected", unchecked: "unchecked", warning: "waived" };

// networkStanding returns a mark and its words. A network with no counted path, or an absent node, has not passed.
function networkStanding(run, key) {
  const trouble = run.troubles.get(key), kind = Object.keys(TROUBLE_WORDS).find((name) => trouble[name] > 0);
  if (kind) return [kind, `${number(trouble[kind])} ${TROUBLE_WORDS[kind]}`];
  const absent = run.nodes.filter((_, node) => whyAbsent(run, key, node)).length;
  if (absent > 0) return ["unchecked", `${count(absent, "node")} absent`];
  return inNetwork(run, run.rows, key).some((row) => !row.uncounted) ? ["passed", null] : [null, "no path checked"];
}

function networkTab({ key, name, prefix }) {
  const [kind, words] = networkStanding(state.run, key);
  return button("tab", "network", key, key === state.network,
    mark(kind), el("b", name), prefix && [" ", el("span.mono.faint", prefix)], words && [" ", el(`span.${kind ?? "faint"}`, words)]);
}

actions.network = (network) => Object.assign(state, { network, networkChosen: true, path: null });
