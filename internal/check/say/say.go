// Package say has the phrases that the findings of several checks share.
package say

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Names returns the names of some nodes, each once and in order.
func Names(nodes []*evidence.Node) []string {
	names := each.Distinct(nodes, func(n *evidence.Node) string { return n.GetName() })
	slices.SortFunc(names, words.CompareNames)
	return names
}

// Nodes returns "n1, n2 and n3".
func Nodes(nodes []*evidence.Node) string { return words.List(Names(nodes)) }

// Sources lists the nodes at which some paths begin.
func Sources(paths []evidence.Path) string {
	return Nodes(each.Map(paths, func(p evidence.Path) *evidence.Node { return p.Source.Node }))
}

// Destinations lists the nodes at which some paths end.
func Destinations(paths []evidence.Path) string {
	return Nodes(each.Map(paths, func(p evidence.Path) *evidence.Node { return p.Destination.Node }))
}

// Peers lists the nodes at the far end of a node's probes.
func Peers(n *evidence.Node, probes []*evidence.Probe) string {
	return Nodes(each.Map(probes, func(p *evidence.Probe) *evidence.Node { return p.EndAwayFrom(n).Node }))
}

// Addresses lists some endpoints' addresses.
func Addresses(endpoints []*evidence.Endpoint) string {
	return words.List(each.Map(endpoints, func(e *evidence.Endpoint) string { return e.Addr().String() }))
}

// Excluded lists addresses that were left out, with their nodes.
func Excluded(exclusions []*pb.Exclusion) string {
	return words.List(each.Map(exclusions, func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() + " " + x.GetEndpoint().GetPrefix() }))
}

// Links lists the names of some interfaces.
func Links(links []*pb.Link) string { return words.List(each.Map(links, (*pb.Link).GetName)) }

// CheckTunnel is the remedy for what a VPN device loses.
func CheckTunnel(link *pb.Link) string {
	return fmt.Sprintf("Check the VPN behind %s: its peers, keys, allowed addresses and access rules, and that its own packets get between the hosts.", link.GetName())
}

// SwitchPort names the far end of some cables, as far as LLDP has told.
func SwitchPort(links ...*pb.Link) string {
	phrase := fmt.Sprintf("the switch ports that %s are cabled to", Links(links))
	if len(links) == 1 {
		phrase = fmt.Sprintf("the switch port that %s is cabled to", Links(links))
	}
	var heard []string
	for _, link := range links {
		if end := link.GetSwitchPort(); end != nil {
			heard = append(heard, end.GetSystem()+" "+end.GetPort())
		}
	}
	if len(heard) > 0 {
		phrase += " (" + strings.Join(heard, ", ") + ")"
	}
	return phrase
}

// VLAN returns "VLAN 100", or "" for an untagged endpoint.
func VLAN(e *evidence.Endpoint) string {
	if len(e.Stack.VLANs) == 0 {
		return ""
	}
	return "VLAN " + strings.Join(each.Map(e.Stack.VLANs, func(vlan *pb.Vlan) string { return fmt.Sprint(vlan.GetId()) }), ".")
}

// OnVLANs returns " on VLAN 100" if all the endpoints are tagged, and otherwise "".
func OnVLANs(endpoints []*evidence.Endpoint) string {
	vlans := each.Distinct(endpoints, VLAN)
	if slices.Contains(vlans, "") {
		return ""
	}
	return " on " + words.List(vlans)
}

// Loses returns "loses everything it sends", or the like.
func Loses(what string, egress, ingress bool) string {
	switch {
	case egress && ingress:
		return "loses " + what + " it sends and receives"
	case egress:
		return "loses " + what + " it sends"
	default:
		return "loses " + what + " it should receive"
	}
}

// Resolution names the protocol by which an address finds its neighbours.
func Resolution(addr netip.Addr) string {
	if addr.Is4() {
		return "ARP"
	}
	return "neighbour discovery"
}

// Answer names what a client is told when it is turned away, or returns "".
func Answer(kind pb.AnswerKind) string { return answerNames[kind] }

var answerNames = map[pb.AnswerKind]string{
	pb.AnswerKind_ANSWER_KIND_RESET:            "a TCP reset",
	pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE: `ICMP "port unreachable"`,
	pb.AnswerKind_ANSWER_KIND_PROHIBITED:       `ICMP "administratively prohibited"`,
	pb.AnswerKind_ANSWER_KIND_UNREACHABLE:      `ICMP "unreachable"`,
	pb.AnswerKind_ANSWER_KIND_TIME_EXCEEDED:    `ICMP "time exceeded", the sign of a routing loop`,
}
