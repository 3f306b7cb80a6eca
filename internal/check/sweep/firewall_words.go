package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/mend"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func describeBlocks(c *check.Case, blocks []block) *finding.Finding {
	filter := blocks[0].Key
	f := &finding.Finding{Code: finding.FirewallBlock, Where: onFilter(filter)}
	var lost []*evidence.Probe
	for _, b := range blocks {
		lost, f.Evidence = append(lost, b.Items...), append(f.Evidence, say.Rule(b.Items[0].Firewall())...)
		f.Commands = append(f.Commands, mend.Block(c, b.Items)...)
	}
	f.Commands = each.Unique(f.Commands)
	if links := each.Distinct(lost, func(p *evidence.Probe) *pb.Link { return p.EndAt(filter.Node).Link }); len(links) == 1 {
		f.Where.Interface = links[0].GetName()
	}
	f.Message, f.Remedy = blockMessage(c, filter, lost), say.RuleRemedy(blockRemedy(filter, lost, len(f.Commands) > 0), lost[0].Port, matchesOf(lost)...)
	f.Evidence = append(each.Unique(f.Evidence), say.Sets(matchesOf(lost)...)...)
	f.Evidence = append(f.Evidence, blockEvidence(filter, lost)...)
	if evidence.Blocks(lost[0].Firewall()) && slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return c.Swept(p.Path) }) {
		f.Evidence = append(f.Evidence, "It let the first probes through. If it bans busy sources, the run's own probes may have set that off.")
	}
	return f
}

// rejection returns what the sender was told, or "" if its packet was dropped in silence.
func rejection(p *evidence.Probe) string {
	switch p.LastSeen {
	case evidence.DestinationFilter:
		return say.Answer(p.Trace.GetAtDestination().GetAnswerKind())
	case evidence.SourceFilter:
		return say.Answer(p.Trace.GetAtSource().GetAnswerKind())
	default:
		return ""
	}
}

func wasRejected(p *evidence.Probe) bool { return rejection(p) != "" }

// rejects reports whether the filter that stops some probes tells their sender.
func rejects(lost []*evidence.Probe) bool {
	return lost[0].Firewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT || slices.ContainsFunc(lost, wasRejected)
}

func onlyAnswers(lost []*evidence.Probe) bool {
	return !slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return !p.LastSeen.OnReturn() })
}

// traffic returns "6443/tcp", or "the answers of 6443/tcp".
func traffic(c *check.Case, lost []*evidence.Probe) string {
	if onlyAnswers(lost) {
		return "the answers of " + say.PortsAsAsked(c.Policy, lost)
	}
	return say.PortsAsAsked(c.Policy, lost)
}

// farEnds returns "from n2" or "to n2".
func farEnds(filter evidence.Filter, lost []*evidence.Probe) string {
	if filter.Inbound {
		return "from " + say.Peers(filter.Node, lost)
	}
	return "to " + say.Peers(filter.Node, lost)
}

func blockMessage(c *check.Case, filter evidence.Filter, lost []*evidence.Probe) string {
	who := filter.Node.GetName() + "'s own firewall"
	switch {
	case filter.Rule == "":
		who = filter.Node.GetName() + " itself"
	case filter.Inbound:
		who = filter.Node.GetName() + "'s firewall"
	}
	verb := "drops"
	switch {
	case lost[0].Firewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		verb = "redirects"
	case rejects(lost):
		verb = "rejects"
	}
	if allWork(c, lost) {
		verb += " some of"
	}
	return fmt.Sprintf("%s %s %s %s", who, verb, traffic(c, lost), farEnds(filter, lost))
}

func blockEvidence(filter evidence.Filter, lost []*evidence.Probe) []string {
	seen := words.Count(len(lost), "packet") + " were routed and never reached a device."
	switch {
	case slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return p.Trace.GetAtDestination().GetAdmittedAsReply() }):
		seen = "The probes got in only as replies, because the host had sent the same protocol the other way. A peer that sends first is stopped."
	case filter.Inbound:
		seen = words.Count(len(lost), "packet") + " reached the host and were not admitted."
	}
	if i := slices.IndexFunc(lost, wasRejected); i >= 0 {
		return []string{seen, fmt.Sprintf("The client gets %s, which comes from this filter and not from the service.", rejection(lost[i]))}
	}
	return []string{seen}
}

func blockRemedy(filter evidence.Filter, lost []*evidence.Probe, hasCommands bool) string {
	const otherFilters = "Look at the host's other filters: tc and eBPF programs, IPsec policy"
	const byCommands = "Accept this traffic ahead of that rule, as the commands do; `-o script` gathers them."
	match := lost[0].Firewall()
	plainRules := match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_NFTABLES || match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_IPTABLES
	switch {
	case filter.Rule == "" && !slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return !p.Port.IsICMP() }):
		return otherFilters + ", and the icmp_echo_ignore_all sysctl."
	case filter.Rule == "":
		return otherFilters + "."
	case hasCommands && plainRules:
		return fmt.Sprintf("%s %s lists the chain.", byCommands, say.ListChain(match))
	case hasCommands:
		return byCommands
	case match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD:
		return "Change that rule with firewall-cmd; `firewall-cmd --list-all-policies` and `--list-all-zones` show its source."
	case match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_UFW:
		return "Change that rule with ufw, or in /etc/ufw/before.rules."
	default:
		return fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; %s lists the chain. Save the change.", say.ListChain(match))
	}
}
