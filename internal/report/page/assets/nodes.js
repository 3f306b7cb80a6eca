// Each node's interfaces and bonds. The chosen cell's nodes come first, then those with findings.

function drawNodes() {
  const { run } = state, wanted = $("filter").value.trim().toLowerCase();
  const findings = Map.groupBy(run.findings, (finding) => finding.node);
  const text = (node) => [node.name, node.facts, ...(node.interfaces ?? []).flatMap((line) => line.cells)].join(" ").toLowerCase();
  const rank = (node) => (state.cell?.includes(node.name) ? 0 : findings.has(node.name) || node.absent ? 1 : 2);
  const matches = run.nodes.filter((node) => !wanted || text(node).includes(wanted)), few = 8;
  const [nodes, more] = folded("nodes", matches.length > few ? matches.sort((a, b) => rank(a) - rank(b)) : matches, few);
  fill($("nodes"), nodes.length ? el("div.cards", nodes.map((node) => nodeCard(node, findings.get(node.name) ?? []))) : el("p", "No node matches."), more);
}

function nodeCard(node, findings) {
  const standing = markOf(findings) ?? (node.absent ? "unchecked" : null);
  return el("article.card.node",
    el("h3", mark(standing), el("span", node.name), el("span.aside", [...new Set(findings.map((finding) => finding.code)), node.facts].filter(Boolean).join(" · "))),
    table(null, [...node.interfaces ?? [], ...node.slaves ?? []]));
}
