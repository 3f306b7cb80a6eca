package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// filter is a place on a host where packets are discarded.
type filter struct {
	node    *node
	inbound bool
	rule    string // empty if it cannot be told
}

func inbound(p *probe) bool {
	return p.Place == evidence.DestinationFilter || p.Place == evidence.ReturnFilter
}

// filtering returns the testimony of the host that discarded a packet.
func filtering(p *probe) *pb.Testimony {
	if receiver, _ := p.Receiver(); inbound(p) {
		return receiver
	}
	return p.Sender()
}

func filterOf(p *probe) filter {
	f := filter{node: p.Way().From.Node, inbound: inbound(p)}
	if f.inbound {
		f.node = p.Way().To.Node
	}
	if match := filtering(p).GetFirewall(); match.GetChain() != "" {
		f.rule = fmt.Sprintf("table %s %s, chain %s: %s", match.GetFamily(), match.GetTable(), match.GetChain(), match.GetRule())
	}
	return f
}

func (f filter) finding() *pb.Finding {
	return &pb.Finding{Node: f.node.GetName(), Direction: direction(!f.inbound, f.inbound)}
}

func rateLimitingFirewalls(d *diagnosis) {
	limited := func(p *probe) bool {
		return p.Place.Filtered() && filtering(p).GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_LIMIT
	}
	for _, group := range each.GroupBy(d.openWhere(limited), filterOf) {
		finding := group.Key.finding()
		finding.Message = fmt.Sprintf("%s's firewall limits the rate of %s", group.Key.node.GetName(), portList(group.Items))
		finding.Evidence = []string{group.Key.rule, fmt.Sprintf("It dropped %s.", words.Count(len(group.Items), "probe"))}
		finding.Remedy = "Nothing, if the limit is above what the cluster sends when many nodes connect at once."
		c := d.explainAll(d.warn(RateLimit, finding), func(p *probe) bool { return limited(p) && filterOf(p) == group.Key })
		c.worthPacing = each.Where(each.Distinct(group.Items, pathOf), func(p path) bool { return !d.Works(p) })
	}
}

func blockingFirewalls(d *diagnosis) {
	// A frame skips the sender's firewall, and surprises the receiver's.
	filtered := d.openWhere(func(p *probe) bool { return p.Place.Filtered() && !p.Framed() })
	groups := each.Where(each.GroupBy(filtered, filterOf), func(g each.Group[filter, *probe]) bool { return d.isBlock(g.Items) })

	// One intention often takes two rules, one for each address family.
	type intention struct {
		node    *node
		inbound bool
		ports   string
	}
	for _, group := range each.GroupBy(groups, func(g each.Group[filter, *probe]) intention {
		return intention{g.Key.node, g.Key.inbound, fmt.Sprint(port.Strings(each.Distinct(g.Items, portOf)))}
	}) {
		var lost []*probe
		var rules []string
		for _, g := range group.Items {
			lost, rules = append(lost, g.Items...), append(rules, ruleLines(g.Key, filtering(g.Items[0]).GetFirewall())...)
		}
		f := group.Items[0].Key
		finding := f.finding()
		if links := each.Distinct(lost, func(p *probe) *pb.Link { return ownEnd(f.node, p.Path).Link }); len(links) == 1 {
			finding.Interface = links[0].GetName()
		}
		finding.Message, finding.Evidence = d.blockMessage(f, lost), slices.Concat(rules, blockEvidence(f, lost))
		if d.shutMidway(lost) {
			finding.Evidence = append(finding.Evidence,
				"It let the first probes through. If it bans busy sources, the run's own probes may have set that off.")
		}
		finding.Remedy = d.firewallRemedy(f, lost)
		d.explainAll(d.fail(FirewallBlock, finding), func(p *probe) bool {
			return p.Place.Filtered() && !p.Padded() &&
				slices.ContainsFunc(group.Items, func(g each.Group[filter, *probe]) bool { return g.Key == filterOf(p) })
		})
	}
}

func (d *diagnosis) shutMidway(lost []*probe) bool {
	return evidence.Blocks(filtering(lost[0]).GetFirewall()) && slices.ContainsFunc(lost, func(p *probe) bool { return d.Swept(p.Path) })
}

// forwardedPorts finds ports that a host passes on, as to a container, where no witness can follow.
// A rule that takes a port from the host's own service, or sends it nowhere, is left to be a block.
func forwardedPorts(d *diagnosis) {
	forwarded := d.openWhere(func(p *probe) bool {
		seen := p.Trace.GetAtDestination()
		redirected := p.Place == evidence.DestinationFilter && seen.GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT
		return redirected && !p.Destination.Served(p.Port) && (p.Port.IsOneWay() || seen.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET)
	})
	for _, group := range each.GroupBy(forwarded, filterOf) {
		finding := group.Key.finding()
		finding.Message = fmt.Sprintf("%s forwards %s elsewhere, and delivery there cannot be checked",
			group.Key.node.GetName(), portList(group.Items))
		finding.Evidence = []string{group.Key.rule, "The probes reached the host."}
		finding.Remedy = "Nothing, if the port is meant to be forwarded. Leave it out of the check."
		d.explain(d.warn(FirewallBlock, finding), group.Items)
	}
}

func ownEnd(n *node, p path) *endpoint {
	if p.Source.Node == n {
		return p.Source
	}
	return p.Destination
}

// isBlock rules out what a busy host does now and then, such as not answering a SYN.
func (d *diagnosis) isBlock(lost []*probe) bool {
	const several = 3
	certain := evidence.Blocks(filtering(lost[0]).GetFirewall())
	persistent := slices.ContainsFunc(lost, func(p *probe) bool {
		return !d.Works(p.Path) && rateOf(each.Where(d.On(p.Path), (*probe).Ordinary),
			func(other *probe) bool { return other.Place == p.Place }).share() >= 0.5
	})
	return persistent || len(lost) >= several && (certain ||
		lost[0].Place == evidence.DestinationFilter || lost[0].Place == evidence.SourceFilter)
}
