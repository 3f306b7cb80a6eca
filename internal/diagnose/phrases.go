package diagnose

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

func sortedNames(nodes []*node) []string {
	names := each.Distinct(nodes, func(n *node) string { return n.GetName() })
	slices.SortFunc(names, words.CompareNames)
	return names
}

func nodeList(nodes []*node) string { return words.List(sortedNames(nodes)) }

func addressList(endpoints []*endpoint) string {
	return words.List(each.Map(endpoints, func(e *endpoint) string { return e.Addr().String() }))
}

func excludedList(exclusions []*pb.Exclusion) string {
	return words.List(each.Map(exclusions, func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() + " " + x.GetEndpoint().GetPrefix() }))
}

func linkList(links []*pb.Link) string { return words.List(each.Map(links, (*pb.Link).GetName)) }

func portList(probes []*probe) string { return portsOn(each.Map(probes, pathOf)) }

func portsOn(paths []path) string {
	return words.List(port.Strings(each.Distinct(paths, func(p path) port.Port { return p.Port })))
}

// rangesOf returns the ports of probes as they were asked for. Opening only the sampled ports of a
// range would pass the next run and mend nothing.
func (d *diagnosis) rangesOf(probes []*probe) []port.Range {
	ports := slices.SortedFunc(slices.Values(each.Distinct(probes, portOf)), port.Compare)
	return each.Distinct(ports, func(p port.Port) port.Range {
		if i := slices.IndexFunc(d.policy.Ranges, func(r port.Range) bool { return r.Contains(p) }); i >= 0 && !d.policy.Named(p) {
			return d.policy.Ranges[i]
		}
		return port.Range{Protocol: p.Protocol, First: p.Number, Last: p.Number}
	})
}

// portsAsAsked is portList, with a range in place of its sample if all of that is there.
func (d *diagnosis) portsAsAsked(probes []*probe) string {
	ports := each.Distinct(probes, portOf)
	var names []string
	for _, r := range d.rangesOf(probes) {
		if within := each.Where(ports, r.Contains); len(within) < r.Len() && (!d.policy.Sampled(r) || len(within) < plan.RangeSample) {
			names = append(names, each.Map(port.Runs(within), port.Range.String)...)
		} else {
			names = append(names, r.String())
		}
	}
	return words.List(each.Distinct(names, each.Itself))
}

// peersOf lists the nodes at the far end of probes.
func peersOf(n *node, probes []*probe) string {
	return nodeList(each.Map(probes, func(p *probe) *node {
		if p.Source.Node == n {
			return p.Destination.Node
		}
		return p.Source.Node
	}))
}

func direction(egress, ingress bool) pb.Direction {
	switch {
	case egress && ingress:
		return pb.Direction_DIRECTION_BOTH
	case egress:
		return pb.Direction_DIRECTION_EGRESS
	case ingress:
		return pb.Direction_DIRECTION_INGRESS
	default:
		return pb.Direction_DIRECTION_UNSPECIFIED
	}
}

// pick returns one of two phrases.
func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func percent(part, whole int) string { return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole)) }

// switchPort names the far end of some cables, as far as LLDP has told.
func switchPort(links ...*pb.Link) string {
	var heard []string
	for _, link := range links {
		if end := link.GetSwitchPort(); end != nil {
			heard = append(heard, end.GetSystem()+" "+end.GetPort())
		}
	}
	phrase := fmt.Sprintf(pick(len(links) == 1, "the switch port that %s is cabled to",
		"the switch ports that %s are cabled to"), linkList(links))
	if len(heard) > 0 {
		phrase += " (" + strings.Join(heard, ", ") + ")"
	}
	return phrase
}

// cables returns the devices by which an endpoint is plugged in.
func cables(e *endpoint) []*pb.Link {
	switch {
	case len(e.Stack.Slaves) > 0:
		return e.Stack.Slaves
	case len(e.Stack.Opaque) > 0:
		return e.Stack.Opaque
	default:
		return []*pb.Link{e.Stack.Bottom()}
	}
}

// vlanOf returns "VLAN 100", or "" for an untagged endpoint.
func vlanOf(e *endpoint) string {
	if len(e.Stack.VLANs) == 0 {
		return ""
	}
	return "VLAN " + strings.Join(each.Map(e.Stack.VLANs, func(vlan *pb.Vlan) string { return fmt.Sprint(vlan.GetId()) }), ".")
}

func resolution(e *endpoint) string { return pick(e.Addr().Is4(), "ARP", "neighbour discovery") }

// tuple writes a probe's flow for a packet capture or a switch's hash calculator.
func tuple(p *probe) string {
	return fmt.Sprintf("%s port %d to %s port %s", p.Source.Addr(), p.SourcePort, p.Destination.Addr(), p.Port)
}

var answerNames = map[pb.AnswerKind]string{
	pb.AnswerKind_ANSWER_KIND_RESET:            "a TCP reset",
	pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE: `ICMP "port unreachable"`,
	pb.AnswerKind_ANSWER_KIND_PROHIBITED:       `ICMP "administratively prohibited"`,
	pb.AnswerKind_ANSWER_KIND_UNREACHABLE:      `ICMP "unreachable"`,
	pb.AnswerKind_ANSWER_KIND_TIME_EXCEEDED:    `ICMP "time exceeded", the sign of a routing loop`,
}
