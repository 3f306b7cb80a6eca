package hosts

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

var (
	tableNames  = map[uint32]string{topology.MainTable: "main", topology.LocalTable: "local"}
	actionWords = map[pb.RoutingAction]string{
		pb.RoutingAction_ROUTING_ACTION_BLACKHOLE:   "blackhole",
		pb.RoutingAction_ROUTING_ACTION_UNREACHABLE: "unreachable",
		pb.RoutingAction_ROUTING_ACTION_PROHIBIT:    "prohibit",
		pb.RoutingAction_ROUTING_ACTION_LOOKUP_VRF:  "l3mdev",
	}
)

func number(n uint32) string { return strconv.FormatUint(uint64(n), 10) }

func ipRule(ipv6 bool, words ...string) shell.Command {
	if ipv6 {
		return append(shell.Command{"ip", "-6", "rule"}, words...)
	}
	return append(shell.Command{"ip", "rule"}, words...)
}

// ruleWords returns a rule as `ip rule` reads and writes it.
func ruleWords(rule *pb.RoutingRule) (words []string) {
	add := func(given bool, more ...string) {
		if given {
			words = append(words, more...)
		}
	}
	span := func(r *pb.NumberRange) string { return number(r.GetFirst()) + "-" + number(r.GetLast()) }
	add(rule.GetInvert(), "not")
	add(true, "from", cmp.Or(rule.GetFrom(), "all"))
	add(rule.GetTo() != "", "to", rule.GetTo())
	add(rule.GetMarkMask() != 0, "fwmark", strings.TrimSuffix(fmt.Sprintf("%#x/%#x", rule.GetMark(), rule.GetMarkMask()), "/0xffffffff"))
	add(rule.GetInputInterface() != "", "iif", rule.GetInputInterface())
	add(rule.GetOutputInterface() != "", "oif", rule.GetOutputInterface())
	add(rule.GetUsers() != nil, "uidrange", span(rule.GetUsers()))
	add(rule.GetIpProtocol() != 0, "ipproto", number(rule.GetIpProtocol()))
	add(rule.GetSourcePorts() != nil, "sport", span(rule.GetSourcePorts()))
	add(rule.GetDestinationPorts() != nil, "dport", span(rule.GetDestinationPorts()))
	add(rule.GetAction() == pb.RoutingAction_ROUTING_ACTION_LOOKUP, "lookup", cmp.Or(tableNames[rule.GetTarget()], number(rule.GetTarget())))
	add(actionWords[rule.GetAction()] != "", actionWords[rule.GetAction()])
	return words
}

func ruleLine(rule *pb.RoutingRule) string {
	if rule == nil {
		return "No rule in `ip rule` has an answer for them."
	}
	return fmt.Sprintf("Routing rule %d decides: %s.", rule.GetPriority(), strings.Join(ruleWords(rule), " "))
}

// ruleRemedy knows a rule's maker by the table numbers and the shape that each always uses.
func ruleRemedy(rule *pb.RoutingRule, out *pb.Link, peer *evidence.Endpoint) string {
	const tailscaleTable, tailscalePriority, firstCloudTable, lastCloudTable = 52, 5270, 30200, 30499
	remove := ipRule(rule.GetIpv6(), append([]string{"del", "pref", number(rule.GetPriority())}, ruleWords(rule)...)...)
	exempt := fmt.Sprintf("%s removes the rule", remove)
	if rule.GetPriority() > 1 && rule.GetAction() == pb.RoutingAction_ROUTING_ACTION_LOOKUP {
		exempt = fmt.Sprintf("%s exempts the peers",
			ipRule(rule.GetIpv6(), "add", "pref", number(rule.GetPriority()-1), "to", networkOf(peer).String(), "lookup", "main"))
	}
	switch table := rule.GetTarget(); {
	case table == tailscaleTable && (rule.GetPriority() == tailscalePriority || strings.HasPrefix(out.GetName(), "tailscale")):
		return "That is Tailscale's rule. Run `tailscale set --accept-routes=false`, or with an exit node `tailscale set --exit-node-allow-lan-access`. " +
			"Until the next boot, " + exempt + "."
	case rule.GetInvert() && rule.GetMark() == table && table != 0:
		return "That is the rule that wg-quick adds for a full tunnel. Narrow AllowedIPs so that it leaves out the nodes. Until the next boot, " + exempt + "."
	case firstCloudTable <= table && table <= lastCloudTable:
		return "That table is nm-cloud-setup's. Run `systemctl disable --now nm-cloud-setup.service nm-cloud-setup.timer`, and reboot."
	case rule.GetAction() == pb.RoutingAction_ROUTING_ACTION_LOOKUP:
		return fmt.Sprintf("Correct the route in table %d, or remove the rule with %s and from whatever adds it.", table, remove)
	default:
		return fmt.Sprintf("Remove the rule with %s, and from whatever adds it.", remove)
	}
}

// networkOf returns the prefix that an address's network is named after, or else its subnet.
func networkOf(e *evidence.Endpoint) netip.Prefix {
	name, _, _ := strings.Cut(e.Network, " ")
	if prefix, err := netip.ParsePrefix(name); err == nil {
		return prefix
	}
	return e.Masked()
}

func restoreLocalRule(d diversion) string {
	if !d.noLocalRule && d.rule != nil {
		remove := ipRule(d.ipv6, append([]string{"del", "pref", number(d.rule.GetPriority())}, ruleWords(d.rule)...)...)
		return fmt.Sprintf("Put that rule after the one that looks up the local table, or remove it with %s.", remove)
	}
	return fmt.Sprintf("Run %s on %s, and find what removed that rule. systemd-networkd does so after Cilium has moved it, unless ManageForeignRoutingPolicyRules is off.",
		ipRule(d.ipv6, "add", "pref", "0", "lookup", "local"), d.Node.GetName())
}
