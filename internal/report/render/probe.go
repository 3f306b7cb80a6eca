package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Probe returns the view of one pair: each way and each source address step by step, then the slaves.
func Probe(ev *evidence.Evidence, style Style) string {
	p, pair := newPage(style), ev.Report.GetRequest().GetPair()
	p.opening(ev.Report)
	verdicts := pathVerdicts(ev)
	paths := slices.Collect(ev.Paths())
	for _, from := range []string{pair.GetSource(), pair.GetDestination()} {
		// Ports that fare alike are told together.
		type story struct {
			evidence.Pair
			protocol pb.Protocol
			holder   string
			verdict  pb.Verdict
			place    evidence.Location
		}
		outbound := each.Where(paths, func(path evidence.Path) bool { return path.Source.Node.GetName() == from })
		for i, group := range each.GroupBy(outbound, func(path evidence.Path) story {
			s := story{Pair: path.Pair(), protocol: path.Port.Protocol, holder: holder(path), verdict: verdicts(path).GetVerdict()}
			if told := telling(ev, path, s.verdict); told != nil {
				s.place = told.LastSeen
			}
			return s
		}) {
			p.gap()
			if i == 0 {
				p.line(bold.f("%s → %s", from, group.Key.To.Node.GetName()))
			}
			p.story(ev, group.Items, verdicts)
		}
	}
	p.slaveSummaries(ev, pair)
	p.rates(ev.Report)
	p.podPaths(ev)
	p.services(ev.Report)
	p.closing(ev.Report)
	return p.String()
}

func pathVerdicts(ev *evidence.Evidence) func(evidence.Path) *pb.PathVerdict {
	return func(path evidence.Path) *pb.PathVerdict {
		for _, v := range ev.Report.GetVerdicts() {
			if v.GetSource() == path.Source.Position && port.FromProto(v.GetPort()) == path.Port &&
				spans.Set(v.GetDestinations()).Contains(path.Destination.Position) {
				return v
			}
		}
		return &pb.PathVerdict{Verdict: pb.Verdict_VERDICT_PASSED}
	}
}

// telling returns the probe that best shows how a path fares, or nil if none was captured.
func telling(ev *evidence.Evidence, path evidence.Path, verdict pb.Verdict) *evidence.Probe {
	probes := each.Where(ev.On(path), func(probe *evidence.Probe) bool { return probe.Ordinary() && probe.LastSeen != evidence.Unsent })
	if len(probes) == 0 {
		return nil
	}
	return probes[max(slices.IndexFunc(probes, func(probe *evidence.Probe) bool { return probe.Lost() == (verdict != pb.Verdict_VERDICT_PASSED) }), 0)]
}

func holder(path evidence.Path) string {
	switch {
	case path.Port.IsICMP():
		return "the kernel"
	case path.Destination.Served(path.Port) && path.Destination.Node.Port(path.Port).GetOwners() != nil:
		return "the service, " + evidence.DescribeOwners(path.Destination.Node.Port(path.Port).GetOwners())
	case path.Destination.Served(path.Port):
		return "the service"
	case path.Destination.Node.Port(path.Port).GetStandIn():
		return "a test listener"
	case path.Destination.Node.Port(path.Port).GetMaybeServed():
		return "the host, or whatever it forwards the port to"
	default:
		return "the kernel: nothing listens there"
	}
}

func (p *page) story(ev *evidence.Evidence, paths []evidence.Path, verdicts func(evidence.Path) *pb.PathVerdict) {
	path, verdict := paths[0], verdicts(paths[0])
	ports := each.Map(slices.SortedFunc(slices.Values(paths), func(a, b evidence.Path) int { return port.Compare(a.Port, b.Port) }), ev.Label)
	p.wrap(plain.f("%s (%s) → %s (%s) on %s", path.Source.Addr(), path.Source.Link.GetName(),
		path.Destination.Addr(), path.Destination.Link.GetName(), words.List(ports)),
		marks[verdict.GetVerdict()], spaces(1))
	var rows [][]span
	if told := telling(ev, path, verdict.GetVerdict()); told != nil {
		rows = steps(told)
	}
	rows = append(rows, exchangeSteps(ev, paths, verdicts)...)
	if verdict.GetReason() != "" {
		rows = append(rows, step(pb.Verdict_VERDICT_UNCHECKED, "unchecked", verdict.GetReason()))
	}
	p.table(evidenceIndent, append(rows, measurements(ev, paths)...))
	p.routes(ev, paths)
}

func step(verdict pb.Verdict, name, detail string) []span {
	return []span{{marks[verdict].ink, marks[verdict].text + " " + name}, plain.of(detail)}
}

// steps follows a probe as far as it got.
func steps(probe *evidence.Probe) [][]span {
	from, to := probe.Trace.GetAtSource(), probe.Trace.GetAtDestination()
	if from == nil || to == nil {
		verdict := pb.Verdict_VERDICT_UNCHECKED
		if probe.LastSeen == evidence.Delivered {
			verdict = pb.Verdict_VERDICT_PASSED
		}
		return [][]span{step(verdict, "probe", probe.Story())}
	}
	source, destination, hop := probe.Source.Node.GetName(), probe.Destination.Node.GetName(), from.GetHop()
	route := "dev " + hop.GetNextHop().GetInterface()
	if gateway := hop.GetNextHop().GetGateway(); gateway != "" {
		route = "via " + gateway + " " + route
	}
	devices := func(seen *pb.Sighting) string { return strings.Join(seen.GetInterfaces(), " > ") }
	seenAs := ""
	if seen := probe.Trace.GetSeenSource(); seen != "" {
		seenAs = ", from " + seen
	}
	type stage struct {
		last         evidence.Location // of those that end a probe here
		name, detail string
	}
	stages := []stage{
		{evidence.SourceRoute, "route", route},
		{evidence.SourceFilter, "firewall", source + " lets it out"},
		{evidence.SourceNeighbor, "leaves", fmt.Sprintf("by %s, for %s", devices(from.GetRequest()), hop.GetNeighborMac())},
		{evidence.WrongMAC, "arrives", "on " + devices(to.GetRequest()) + seenAs},
		{evidence.DestinationFilter, "firewall", destination + " admits it"},
		{evidence.ReplyNeighbor, "answer", "from " + holder(probe.Path)},
		{evidence.ReturnFilter, "returns", "on " + devices(from.GetAnswer())},
	}
	if probe.Trace.GetFollowedUp() {
		stages = append(stages, stage{evidence.FollowUpFiltered, "carries on", "the next packet is admitted too"})
	}
	if probe.Port.IsOneWay() { // A datagram has no answer.
		stages = stages[:len(stages)-2]
	}
	var rows [][]span
	for _, stage := range stages {
		if !probe.LastSeen.Past(stage.last) {
			return append(rows, step(pb.Verdict_VERDICT_FAILED, cmp.Or(dropperName(probe), stage.name), probe.Story()))
		}
		rows = append(rows, step(pb.Verdict_VERDICT_PASSED, stage.name, strings.TrimSuffix(stage.detail, ", for ")))
	}
	return rows
}

// dropperName names the step at which a host lost a probe, if that is known not to be its firewall.
func dropperName(probe *evidence.Probe) string {
	switch {
	case probe.Corrupted():
		return "checksum"
	case probe.DroppedByTC():
		return "tc"
	case probe.DroppedByXDP():
		return "XDP"
	case probe.DroppedByIPsec():
		return "IPsec"
	case probe.LostOnHost() && probe.ClearsFirewall():
		return "kernel"
	default:
		return ""
	}
}

func measurements(ev *evidence.Evidence, paths []evidence.Path) [][]span {
	var probes []*evidence.Probe
	for _, path := range paths {
		probes = append(probes, each.Where(ev.On(path), func(probe *evidence.Probe) bool { return !probe.Framed() && probe.Witnessed() })...)
	}
	var facts []string
	if flows := each.Where(probes, func(probe *evidence.Probe) bool { return probe.Ordinary() && probe.LastSeen != evidence.Unsent }); len(flows) > 0 {
		facts = append(facts, fmt.Sprintf("%d of %s got through",
			len(flows)-each.Count(flows, (*evidence.Probe).Lost), words.Count(len(flows), "probe")))
	}
	if carried := each.Where(probes, func(probe *evidence.Probe) bool { return probe.Padded() && probe.Carried() }); len(carried) > 0 {
		facts = append(facts, fmt.Sprintf("largest packet %d bytes", slices.Max(each.Map(carried, (*evidence.Probe).Size))))
	}
	for pair, roundTrip := range ev.RoundTrips() {
		if pair == paths[0].Pair() && ev.Works(paths[0]) && !paths[0].Port.IsOneWay() {
			facts = append(facts, "round trip "+duration(roundTrip))
		}
	}
	if facts == nil {
		return nil
	}
	return [][]span{{faint.of("  measured"), plain.of(strings.Join(facts, ", "))}}
}

func (p *page) slaveSummaries(ev *evidence.Evidence, pair *pb.Pair) {
	legs := bondedLegs(ev)
	for _, e := range each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool { return len(e.Stack.Slaves) > 0 }) {
		traffic := trafficOf(ev, legs, e)
		pinned := each.Where(traffic, func(t slaveTraffic) bool {
			return e.Node.GetName() == pair.GetSource() && t.slave.GetName() == pair.GetSourceInterface()
		})
		if len(pinned) > 0 {
			traffic = pinned
		}
		p.gap()
		p.wrap(plain.f("%s, %s", e.Addr(), bondSettings(e.Stack.Bond)), bold.f("%s %s", e.Node.GetName(), e.Stack.Bond.GetName()), spaces(3))
		p.table(evidenceIndent, each.Map(traffic, func(t slaveTraffic) []span { return step(t.verdict(nil), t.label(), t.summary()) }))
	}
}
