package sweep

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

func describeBlocks(c *check.Case, blocks []block) *finding.Finding {
	filter := blocks[0].Key
	f := &finding.Finding{Code: finding.FirewallBlock, Where: onFilter(filter)}
	var lost []*evidence.Probe
	for _, b := range blocks {
		lost, f.Evidence = append(lost, b.Items...), append(f.Evidence, say.Rule(b.Items[0].Firewall())...)
	}
	if links := each.Distinct(lost, func(p *evidence.Probe) *pb.Link { return p.EndAt(filter.Node).Link }); len(links) == 1 {
		f.Where.Interface = links[0].GetName()
	}
	f.Message, f.Remedy = blockMessage(c, filter, lost), say.RuleRemedy(blockRemedy(c, filter, lost), lost[0].Port, matchesOf(lost)...)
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

func blockRemedy(c *check.Case, filter evidence.Filter, lost []*evidence.Probe) string {
	const otherFilters = "Look at the host's other filters: tc and eBPF programs, IPsec policy"
	var ranges, additions []string
	for _, r := range each.Where(say.RangesOf(c.Policy, lost), func(r port.Range) bool { return r.First != 0 }) {
		ranges, additions = append(ranges, r.Carrier().String()), append(additions, "--add-port="+r.Carrier().String())
	}
	for _, p := range each.Where(lost, func(p *evidence.Probe) bool { return p.Port.IsBare() }) {
		additions = append(additions, fmt.Sprintf("--add-protocol=%d", p.Port.IPProtocol(p.Source.Addr().Is4())))
	}
	match, ofRequests := lost[0].Firewall(), !lost[0].LastSeen.OnReturn()
	firewalld, ufw := match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD, match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_UFW
	switch {
	case filter.Rule == "" && len(additions) == 0:
		return otherFilters + ", and the icmp_echo_ignore_all sysctl."
	case filter.Rule == "":
		return otherFilters + "."
	case firewalld && filter.Inbound && ofRequests && len(additions) > 0:
		return "Run `firewall-cmd --permanent " + strings.Join(each.Unique(additions), " ") +
			" && firewall-cmd --reload` for the interface's zone, and remove any rich rule against it."
	case firewalld:
		return "Change that rule with firewall-cmd; `firewall-cmd --list-all-policies` and `--list-all-zones` show its source."
	case ufw && ofRequests && len(ranges) > 0:
		return "Run `" + ufwAllow(filter, each.Unique(ranges)) + "`."
	case ufw:
		return "Change that rule with ufw, or in /etc/ufw/before.rules."
	default:
		return fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; %s lists the chain. Save the change.", say.ListChain(match))
	}
}

func ufwAllow(filter evidence.Filter, ranges []string) string {
	command := "ufw prepend allow out "
	if filter.Inbound {
		command = "ufw prepend allow "
	}
	return strings.Join(each.Map(ranges, func(ports string) string { return command + strings.ReplaceAll(ports, "-", ":") }), " && ")
}
