// Drawings of a packet's way: between two hosts, over the devices of the pod network, and from router to router.

const STEP_GLYPHS = { unknown: "?", lost: "✗", suspect: "!", unreached: "", crossed: "↓" };

// On a path that must be blocked, getting through is the fault. Where a path may be blocked, a loss is none.
function journeyFigure(run, path, { probes, story, lost, lanes, steps, facts }) {
  const barred = path.expect === "blocked" && !lost && path.verdict >= PARTIAL, meant = path.expect === "blocked" || path.expect === "either";
  return el(`div.journey.${barred ? "barred" : ""}.${meant ? "meant" : ""}`,
    el("p", el("b", probes, ": "), story, ".", lost && !lanes && !steps && " The place of the loss is unknown."),
    lanes && diagram(run, path, lanes),
    steps && stepList(steps),
    facts && el("dl", facts.map(({ label, text }) => [el("dt", label), el("dd.mono", text)])));
}

// diagram has a station for each of journey.go, and a lane for each packet.
function diagram(run, { source, destination, expect }, lanes) {
  const device = (address) => (run.addresses[address].bonded ? "slave" : "interface"), { packet, lostAt, dropper } = lanes.at(-1);
  const stations = ["source", "firewall", device(source), "wire", device(destination), "firewall", "service"];
  if (dropper) stations[lostAt - 1] = dropper;
  const [from, to] = [source, destination].map((address) => nodeOf(run, address).name);
  const owner = lostAt < 4 ? ` of ${from}` : lostAt > 4 ? ` of ${to}` : "", end = expect === "blocked" ? "stopped" : "lost";
  const summary = lostAt ? `The ${packet} is ${end} at the ${stations[lostAt - 1]}${owner}.` : "It gets through every step.";
  return el("div.diagram", { role: "img", "aria-label": summary },
    el("span"), el("span.host", { title: from }, from), el("span"), el("span.host", { title: to }, to),
    el("span"), stations.map((station) => el("span.title", station)),
    lanes.map((lane) => [el("span.packet", lane.packet), stations.map((_, i) => stop(lane, i + 1, stations.length, `${end} here`))]));
}

function stop(lane, station, stations, ending) {
  const back = lane.packet === "answer", beyond = lane.lostAt && (back ? station < lane.lostAt : station > lane.lostAt);
  const kind = station === lane.lostAt ? "lost" : beyond ? "unreached" : "crossed";
  const caption = kind === "lost" ? lane.reason?.split(/(?<=_)/).map((part) => [part, el("wbr")]) ?? ending : !beyond && { 3: lane.atSource, 5: lane.atDestination }[station];
  return el(`span.stop.${kind}.${back ? "back" : ""}.${station === (back ? stations : 1) ? "first" : ""}`,
    el("b", el("i", kind === "crossed" ? "→" : STEP_GLYPHS[kind])), el("span", caption));
}

const stepList = (steps) =>
  el("ol.steps", steps.map(({ place, text, details, state: kind }, i) =>
    el(`li.${kind}`, el("span.place", place !== steps[i - 1]?.place && place),
      el("b", { role: "img", "aria-label": kind }, STEP_GLYPHS[kind]),
      el("span", el("code", text), details?.map((detail) => el("small", detail))))));

function routesFigure(routes) {
  const lossy = routes.filter((way) => way.lost), clean = routes.filter((way) => !way.lost);
  const oneOfEach = [...lossy.slice(0, 1), ...clean.slice(0, 1)], [shown, more] = folded("routes", [...new Set([...oneOfEach, ...routes])], 3);
  return el("div.journey", el("p", el("b", "From router to router")),
    el("div.ways", shown.map(({ title, lost, steps }) => el("div", el("p", mark(lost ? "failed" : "passed"), title), stepList(steps)))), more);
}
