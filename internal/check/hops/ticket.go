package hops

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// ticket tells a fault by one flow that fails and one that works.
func ticket(c *check.Case, f fault, suspects []suspect, m routeMap) finding.Ticket {
	fails := failingExample(f, suspects, m)
	sentences := slices.Concat(
		[]string{fmt.Sprintf("At %s, %s.", say.RunTime(c.Report), f.Message)},
		whereLines(suspects),
		[]string{"Fails: " + flowText(fails) + "."},
	)
	if works, found := passingExample(c, fails, m); found {
		sentences = append(sentences, "Works: "+flowText(works)+".")
	}
	way := fails.Way()
	sentences = append(sentences,
		fmt.Sprintf("Captures on both hosts show that the packets leave %s%s, and do not reach %s.", endText(way.From), gatewayText(f, way), endText(way.To)))
	return finding.Ticket{Text: strings.Join(sentences, " "), Commands: commands(fails)}
}

// failingExample prefers a flow that shows the first suspect, and a request to an answer, which no ordinary tool traces.
func failingExample(f fault, suspects []suspect, m routeMap) evidence.Route {
	traced := each.Where(m.routes, func(r evidence.Route) bool { return f.owns(r) && !r.Clean() })
	if len(suspects) > 0 && len(suspects[0].failing) > 0 {
		traced = suspects[0].failing
	}
	if len(traced) == 0 {
		return untraced(f.lost[max(slices.IndexFunc(f.lost, func(l evidence.Leg) bool { return !l.Reply }), 0)])
	}
	return traced[max(slices.IndexFunc(traced, func(r evidence.Route) bool { return !r.Reply }), 0)]
}

// untraced returns a leg's flow, with no route.
func untraced(l evidence.Leg) evidence.Route {
	return newFlow(l.HalfFlow(), l.Probe.Size(), 0, !l.Lost).Route
}

// passingExample returns the flow that arrives and is most like one that does not.
func passingExample(c *check.Case, fails evidence.Route, m routeMap) (works evidence.Route, found bool) {
	passing := each.Where(m.routes, evidence.Route.Clean)
	if len(passing) == 0 {
		legs := c.LegsFrom[fails.Way().From]
		failed := each.Set(each.Map(each.Where(legs, func(l evidence.Leg) bool { return l.Lost && l.Small() }), evidence.Leg.HalfFlow))
		passing = each.Map(each.Where(legs, func(l evidence.Leg) bool { return l.AsTraffic() && isRouted(l) && !failed[l.HalfFlow()] }), untraced)
	}
	// Without ports, two flows may differ in nothing that the reader could use.
	passing = each.Where(passing, func(r evidence.Route) bool {
		return r.Reply == fails.Reply && (r.HasFlows() || r.Path != fails.Path || r.Padded() != fails.Padded())
	})
	for _, alike := range []func(evidence.Route) bool{
		func(r evidence.Route) bool { return r.HalfFlow == fails.HalfFlow },
		func(r evidence.Route) bool { return r.Channel() == fails.Channel() },
		func(r evidence.Route) bool { return subnetsOf(r) == subnetsOf(fails) },
		func(r evidence.Route) bool { return r.Way().From == fails.Way().From },
	} {
		if i := slices.IndexFunc(passing, alike); i >= 0 {
			return passing[i], true
		}
	}
	return works, false
}

// flowText writes a flow for a switch's hash calculator, with its route if that is known.
func flowText(r evidence.Route) string {
	text := fmt.Sprintf("%s from %s to %s", r.Port, r.Source.Addr(), r.Destination.Addr())
	if r.HasFlows() {
		text = fmt.Sprintf("%s port %d to %s port %s", r.Source.Addr(), r.SourcePort, r.Destination.Addr(), r.Port)
	}
	if r.Reply {
		text = "the answer to " + text
	}
	if r.Padded() {
		text += fmt.Sprintf(" in packets of %d bytes", r.Trace.GetSize())
	}
	if label := r.Trace.GetFlowLabel(); label != 0 {
		text += fmt.Sprintf(" with flow label %d", label)
	}
	if r.LastAnswer() > 0 {
		text += " (" + routeText(r) + ")"
	}
	return text
}

// endText names a host's interface as its switch knows it.
func endText(e *evidence.Endpoint) string {
	facts := []string{e.Addr().String()}
	for _, link := range each.Where(e.WaysOut(), func(link *pb.Link) bool { return link.GetMac() != "" }) {
		facts = append(facts, "MAC "+link.GetMac())
	}
	if vlan := say.VLAN(e); vlan != "" {
		facts = append(facts, vlan)
	}
	for _, cable := range e.Cables() {
		if end := cable.GetSwitchPort(); end != nil {
			facts = append(facts, fmt.Sprintf("switch %s port %s", end.GetSystem(), end.GetPort()))
		}
	}
	return fmt.Sprintf("%s (%s)", e.Device(), strings.Join(facts, ", "))
}

func gatewayText(f fault, way evidence.Pair) string {
	hop := departure(f.lost[slices.IndexFunc(f.lost, func(l evidence.Leg) bool { return l.Pair == way })])
	switch gateway := hop.GetNextHop().GetGateway(); {
	case gateway == "":
		return ""
	case hop.GetNeighborMac() == "":
		return " for the gateway " + gateway
	default:
		return fmt.Sprintf(" for the gateway %s (MAC %s)", gateway, hop.GetNeighborMac())
	}
}

const capture = "tcpdump -n -i any -c 6"

// commands show a flow's loss. They hold only addresses and numbers, and so need no quoting.
func commands(r evidence.Route) []finding.Command {
	client, server := r.Source.Node.GetName(), r.Destination.Node.GetName()
	// traceroute spares neither a live tunnel, a UDP service, nor a port that counts connections.
	if r.Port.IsTunnel() || r.Counted() || r.Port.IsUDP() && r.MustBeEmpty() {
		return captures(r)
	}
	line := "traceroute -n -m 16 -w 1"
	switch {
	case r.Padded() && r.Port.IsTCP(): // traceroute pads no SYN. Its own datagrams each take a way of their own.
		line += " -F -q 8"
	case r.Port.IsTCP():
		line += fmt.Sprintf(" -T -p %d --sport=%d", r.Port.Number, r.SourcePort)
	case r.HasFlows():
		line += fmt.Sprintf(" -F -U -p %d --sport=%d", r.Port.Number, r.SourcePort)
	default:
		line += " -F -I"
	}
	if label := r.Trace.GetFlowLabel(); label != 0 && !r.Reply { // Routers may hash on it.
		line += fmt.Sprintf(" -l %d", label)
	}
	line += fmt.Sprintf(" -s %s %s", r.Source.Held(), r.Destination.Addr())
	if r.Padded() {
		line += fmt.Sprint(" ", r.Trace.GetSize())
	}
	trace := finding.Command{Node: client, Line: line}
	if !r.Reply {
		return []finding.Command{trace}
	}
	// The request arrives, so it takes a capture to show that its answer leaves.
	filter := fmt.Sprintf("host %s", r.SeenSource())
	if r.HasFlows() {
		filter += fmt.Sprintf(" and port %d", r.SourcePort)
	}
	return []finding.Command{{Node: server, Line: capture + " " + filter}, trace}
}

// captures show the loss of a flow's real traffic at both ends, and send nothing.
func captures(r evidence.Route) []finding.Command {
	filter := fmt.Sprint("proto ", r.Port.IPProtocol(r.Source.Addr().Is4()))
	switch {
	case r.Port.IsTCP():
		filter = fmt.Sprint("tcp port ", r.Port.Number)
	case r.HasFlows():
		filter = fmt.Sprint("udp port ", r.Port.Number)
	}
	to, from := "dst", "src"
	if r.Reply {
		to, from = "host", "host"
	}
	return []finding.Command{
		{Node: r.Source.Node.GetName(), Line: fmt.Sprintf("%s %s %s and %s", capture, to, r.Destination.Addr(), filter)},
		{Node: r.Destination.Node.GetName(), Line: fmt.Sprintf("%s %s %s and %s", capture, from, r.SeenSource(), filter)},
	}
}
