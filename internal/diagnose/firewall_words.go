package diagnose

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// rejection returns what the sender was told, or "" if its packet was dropped in silence.
func rejection(p *probe) string {
	if p.Place == evidence.DestinationFilter {
		return answerNames[p.Trace.GetAtDestination().GetAnswerKind()]
	}
	return pick(p.Place == evidence.SourceFilter, answerNames[p.Trace.GetAtSource().GetAnswerKind()], "")
}

// rejects reports whether the filter that stops some probes tells their sender.
func rejects(lost []*probe) bool {
	return filtering(lost[0]).GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT ||
		slices.ContainsFunc(lost, func(p *probe) bool { return rejection(p) != "" })
}

func (d *diagnosis) blockMessage(f filter, lost []*probe) string {
	match := filtering(lost[0]).GetFirewall()
	verb := "drops"
	switch {
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		verb = "redirects"
	case rejects(lost):
		verb = "rejects"
	}
	what := d.portsAsAsked(lost)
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
	lines := []string{fmt.Sprintf(pick(f.inbound, "%s reached the host and were not admitted.",
		"%s were routed and never reached a device."), words.Count(len(lost), "packet"))}
	if slices.ContainsFunc(lost, func(p *probe) bool { return p.Trace.GetAtDestination().GetAdmittedAsReply() }) {
		lines = []string{"The probes got in only as replies, because the host had sent the same protocol the other way. " +
			"A peer that sends first is stopped."}
	}
	if i := slices.IndexFunc(lost, func(p *probe) bool { return rejection(p) != "" }); i >= 0 {
		lines = append(lines, fmt.Sprintf("The client gets %s, which comes from this filter and not from the service.", rejection(lost[i])))
	}
	return lines
}

func (d *diagnosis) firewallRemedy(f filter, lost []*probe) string {
	match := filtering(lost[0]).GetFirewall()
	numbered := each.Distinct(each.Where(d.rangesOf(lost), func(r port.Range) bool { return r.First != 0 }),
		func(r port.Range) string { return r.Carrier().String() })
	additions := slices.Concat(each.Map(numbered, func(ports string) string { return "--add-port=" + ports }),
		each.Distinct(each.Where(lost, func(p *probe) bool { return p.Port.IsBare() }),
			func(p *probe) string {
				return fmt.Sprintf("--add-protocol=%d", p.Port.IPProtocol(p.Source.Addr().Is4()))
			}))
	opening := f.inbound && len(additions) > 0 && !lost[0].Place.OnReturn()
	switch manager := match.GetManager(); {
	case f.rule == "":
		return "Look at the host's other filters: iptables-legacy, tc and eBPF programs, IPsec policy" +
			pick(len(additions) == 0, ", and the icmp_echo_ignore_all sysctl.", ".")
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		return "Remove that rule, or mend what it forwards to."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD && opening:
		return "Run `firewall-cmd --permanent " + strings.Join(additions, " ") +
			" && firewall-cmd --reload` for the interface's zone, and remove any rich rule against it."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD:
		return "Change that rule with firewall-cmd; `firewall-cmd --list-all-policies` and `--list-all-zones` show its source."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_UFW && len(numbered) > 0 && !lost[0].Place.OnReturn():
		command := "ufw prepend allow " + pick(f.inbound, "", "out ")
		return "Run `" + command + strings.ReplaceAll(strings.Join(numbered, " && "+command), "-", ":") + "`."
	case manager == pb.FirewallManager_FIREWALL_MANAGER_UFW:
		return "Change that rule with ufw, or in /etc/ufw/before.rules."
	default:
		return fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; %s lists the chain. Save the change.", listChain(match))
	}
}
