package page

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// factsOf follows the lost packet of probes that fared alike through both hosts.
func factsOf(probes []*evidence.Probe) (facts []Fact) {
	first := probes[0]
	lost := lossOf(first)
	if lost.station == 0 {
		return nil
	}
	way, sender, receiver := first.Pair(), (*pb.Trace).GetAtSource, (*pb.Trace).GetAtDestination
	if lost.packet == answer {
		way, sender, receiver = way.Reverse(), receiver, sender
	}
	add := func(n *evidence.Node, label string, tell func(*pb.Trace) string) {
		texts := each.Distinct(probes, func(p *evidence.Probe) string { return tell(p.Trace) })
		if texts = each.Where(texts, func(text string) bool { return text != "" }); len(texts) > 0 {
			facts = append(facts, newFact(n, label, strings.Join(texts, "; or ")))
		}
	}
	crossed := func(t *pb.Testimony) string { return strings.Join(sightingOf(lost.packet, t).GetInterfaces(), " > ") }

	add(way.From.Node, " routes it", func(t *pb.Trace) string { return hopText(sender(t).GetHop()) })
	add(way.From.Node, " sends it by", func(t *pb.Trace) string { return crossed(sender(t)) })
	add(way.To.Node, " gets it on", func(t *pb.Trace) string { return crossed(receiver(t)) })
	switch lost.station {
	case sourceFirewall:
		add(first.Source.Node, "'s firewall", func(t *pb.Trace) string { return ruleText(t.GetAtSource().GetFirewall()) })
	case destinationFirewall:
		add(first.Destination.Node, "'s firewall", func(t *pb.Trace) string { return ruleText(t.GetAtDestination().GetFirewall()) })
	}
	return facts
}

// hopText writes a next hop as the ip command does, or returns "" if there is none.
func hopText(hop *pb.Hop) string {
	next := hop.GetNextHop()
	if next.GetInterface() == "" {
		return ""
	}
	text := "dev " + next.GetInterface()
	if next.GetGateway() != "" {
		text = "via " + next.GetGateway() + " " + text
	}
	if hop.GetNeighborMac() != "" {
		text += " lladdr " + hop.GetNeighborMac()
	}
	return text
}

// ruleText names a rule only if it is sure to stop the packet: a host has other ways to discard one.
func ruleText(match *pb.FirewallMatch) string {
	switch {
	case evidence.Blocks(match):
		return evidence.RuleText(match)
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_ACCEPT:
		return "no nftables rule stops it"
	default:
		return ""
	}
}
