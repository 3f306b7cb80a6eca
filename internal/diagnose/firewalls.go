package diagnose

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/words"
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
		finding.Remedy = firewallRemedy(f, lost)
		d.explainAll(d.fail(FirewallBlock, finding), func(p *probe) bool {
			return p.Place.Filtered() && !p.Padded() && slices.ContainsFunc(group.Items, func(g each.Group[filter, *probe]) bool { return g.Key == filterOf(p) })
		})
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
		return !d.Works(p.Path) && rateOf(each.Where(d.On(p.Path), (*probe).Ordinary), func(other *probe) bool { return other.Place == p.Place }).share() >= 0.5
	})
	return persistent || len(lost) >= several && (certain || lost[0].Place == evidence.DestinationFilter || lost[0].Place == evidence.SourceFilter)
}

// rejection returns what the sender was told, or "" if its packet was dropped in silence.
func rejection(p *probe) string {
	if p.Place == evidence.DestinationFilter {
		return answerNames[p.Trace.GetAtDestination().GetAnswerKind()]
	}
	return pick(p.Place == evidence.SourceFilter, answerNames[p.Trace.GetAtSource().GetAnswerKind()], "")
}

func (d *diagnosis) blockMessage(f filter, lost []*probe) string {
	match := filtering(lost[0]).GetFirewall()
	verb := "drops"
	switch {
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		verb = "redirects"
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT || slices.ContainsFunc(lost, func(p *probe) bool { return rejection(p) != "" }):
		verb = "rejects"
	}
	what := portList(lost)
	if !slices.ContainsFunc(lost, func(p *probe) bool { return !p.Place.OnReturn() }) {
		what = "the answers of " + what
	}
	if !slices.ContainsFunc(lost, func(p *probe) bool { return !d.Works(p.Path) }) {
		what = "some of " + what
	}
	who := f.node.GetName() + pick(f.rule == "", " itself", pick(f.inbound, "'s firewall", "'s own firewall"))
	return fmt.Sprintf("%s %s %s %s %s", who, verb, what, pick(f.inbound, "from", "to"), peersOf(f.node, lost))
}

func ruleLines(f filter, match *pb.FirewallMatch) []string {
	switch {
	case f.rule != "":
		lines := []string{f.rule + pick(match.GetHandle() == 0, "", fmt.Sprintf(" (handle %d)", match.GetHandle()))}
		if via := each.Where(match.GetVia(), func(chain string) bool { return chain != match.GetChain() }); len(via) > 0 {
			lines = append(lines, "It is reached through "+strings.Join(via, " > ")+".")
		}
		return lines
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_ACCEPT:
		return []string{"No nftables rule stops it" + pick(match.GetDoubt() == "", ".", "; "+match.GetDoubt()+".")}
	default:
		return []string{"The rule cannot be told" + pick(match.GetDoubt() == "", ".", ": "+match.GetDoubt()+".")}
	}
}

func blockEvidence(f filter, lost []*probe) []string {
	lines := []string{fmt.Sprintf(pick(f.inbound, "%s reached the host and were not admitted.", "%s were routed and never reached a device."), words.Count(len(lost), "packet"))}
	if i := slices.IndexFunc(lost, func(p *probe) bool { return rejection(p) != "" }); i >= 0 {
		lines = append(lines, fmt.Sprintf("The client gets %s, which comes from this filter and not from the service.", rejection(lost[i])))
	}
	return lines
}

func firewallRemedy(f filter, lost []*probe) string {
	match := filtering(lost[0]).GetFirewall()
	numbered := port.Strings(each.Where(each.Distinct(lost, portOf), func(p port.Port) bool { return p.Number != 0 }))
	opening := f.inbound && len(numbered) > 0 && !lost[0].Place.OnReturn()
	switch manager := match.GetManager(); {
	case f.rule == "":
		return "Look at the host's other filters: iptables-legacy, tc and eBPF programs, IPsec policy" + pick(len(numbered) == 0, ", and the icmp_echo_ignore_all sysctl.", ".")
	case manager == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD && opening:
		return "Run `firewall-cmd --permanent --add-port=" + strings.Join(numbered, " --add-port=") + " && firewall-cmd --reload` for the interface's zone, and remove any rich rule against it."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD:
		return "Change that rule with firewall-cmd; `firewall-cmd --list-all-policies` and `--list-all-zones` show its source."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_UFW && len(numbered) > 0 && !lost[0].Place.OnReturn():
		command := "ufw prepend allow " + pick(f.inbound, "", "out ")
		return "Run `" + command + strings.Join(numbered, " && "+command) + "`."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_UFW:
		return "Change that rule with ufw, or in /etc/ufw/before.rules."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_IPTABLES:
		program := pick(match.GetFamily() == "ip6", "ip6tables", "iptables")
		return fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; `%s -t %s -S %s` lists the chain. Save the change.", program, match.GetTable(), match.GetChain())
	default:
		return fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; `nft -a list chain %s %s %s` lists the chain. Save the change.", match.GetFamily(), match.GetTable(), match.GetChain())
	}
}
