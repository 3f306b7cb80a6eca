// The sections below the map, and the links to all sections.

const ENDPOINT_HEADS = ["from", "reaches", "name from", "result", "cause"];
const worstMark = (marks) => ["failed", "unchecked", "warning", "passed"].find((kind) => marks.includes(kind));
const vipFindings = (vip) => (vip.findings ?? []).map((at) => state.run.findings[at]);
const rateMark = (rate) => worstMark([rate.sends.mark, rate.receives.mark]);

function drawTables() {
  const { run } = state, marksOf = (lines) => lines.map((line) => line.mark);
  drawTable("rules", "Rules", ["from", "to", "ports", "expect", "paths", "purpose"], run.rules);
  drawTable("pods", "Pod network", ["kind", "from", "to", "paths", "result"], run.pods, button("link", "pods", "", null, "Show on the map"));
  drawTable("services", "Services, from each node's probe pod", ["service", ...ENDPOINT_HEADS], run.services);
  drawTable("endpoints", "Endpoints", ["endpoint", ...ENDPOINT_HEADS], run.endpoints);
  drawVIPs();
  drawRates();

  const sections = [
    ["causes", "Findings", [markOf(run.findings)]], ["paths", "Paths", run.networks.map(({ key }) => networkStanding(run, key)[0])],
    ["pods", "Pods", marksOf(run.pods)], ["services", "Services", marksOf(run.services)],
    ["vips", "Virtual IPs", run.vips.map((vip) => markOf(vipFindings(vip)))], ["endpoints", "Endpoints", marksOf(run.endpoints)],
    ["rates", "Rates", run.rates.map(rateMark)], ["rules", "Rules", marksOf(run.rules)],
    ["hosts", "Nodes", run.nodes.map((node) => node.absent && "unchecked")], ["past", "History", embedded ? [] : [null]],
  ];
  fill($("contents"), sections.filter(([, , marks]) => marks.length > 0).map(([id, title, marks]) =>
    button("plain", "visit", id, null, worstMark(marks) && mark(worstMark(marks)), title)));
}

actions.visit = (id) => {
  $(id).scrollIntoView();
  focusNear($(id));
};

actions.pods = () => {
  actions.network(state.run.networks.find((network) => network.pods).key);
  actions.visit("paths");
};

// troubleFirst shows what went wrong first, if it cannot show all.
function troubleFirst(name, items, few, markOfItem) {
  const sound = (item) => ["passed", null].includes(markOfItem(item) ?? null);
  return folded(name, items.length > few ? items.toSorted((a, b) => sound(a) - sound(b)) : items, few);
}

function drawTable(id, title, heads, lines, tool) {
  const [shown, more] = troubleFirst(id, lines, 30, (line) => line.mark);
  fill($(id), lines.length > 0 && [el("div.tools", el("h2", title), tool), table(heads, shown), more]);
}

function drawVIPs() {
  const [vips, more] = troubleFirst("vips", state.run.vips, 6, (vip) => markOf(vipFindings(vip)));
  fill($("vips"), vips.length > 0 && [el("h2", "Virtual IPs"), el("div.stack", vips.map(vipCard)), more]);
}

function vipCard(vip) {
  const { address, holders, moved } = vip, findings = vipFindings(vip), [lines, more] = folded(`vip ${address}`, vip.lines, 8);
  return el("article.card.vip",
    el("h3", mark(markOf(findings)),
      el("span", el("code", address), holders?.length ? ` is held by ${listed(holders)}` : " is on no node's card", moved && ", and moved during the run")),
    findings.map((finding) => el(`p.${markOf([finding])}`, finding.message)),
    table(["node", "holds it on", "advertises by VRRP", "who answers its ARP or ND", "its neighbour entry"], lines), more);
}

function drawRates() {
  const { run } = state;
  const networks = [...Map.groupBy(run.rates, (rate) => rate.network)].map(([key, rates]) => {
    const most = rates.reduce((fastest, rate) => Math.max(fastest, rate.sends.bits, rate.receives.bits), 1);
    const [shown, more] = troubleFirst(`rates ${key}`, rates, 16, rateMark);
    const line = ({ node, interface: device, sends, receives }) => ({ cells: [el("code", `${node} ${device}`), rateFigure(sends, most), rateFigure(receives, most)] });
    return [table([`${networkOf(run, key)?.name ?? ""} ${key}`, "sends", "receives"], shown.map(line)), more];
  });
  const limited = run.rates.some((rate) => [rate.sends, rate.receives].some((figure) => figure.text.startsWith("≥")));
  fill($("rates"), networks.length > 0 && [el("h2", "Rates"), el("div.stack", networks),
    limited && el("p.faint.more", "≥ A processor, other traffic or the distance was the limit, so the link may carry more.")]);
}

const rateFigure = ({ mark: kind, bits, text, remark }, most) =>
  el(`div.rate.${kind}`, el("meter", { value: bits / most, "aria-hidden": "true" }), el("span", mark(kind), text), remark && el("span.faint", remark));
