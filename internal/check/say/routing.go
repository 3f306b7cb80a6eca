package say

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/shell"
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

// IPRule returns an `ip rule` command.
func IPRule(ipv6 bool, words ...string) shell.Command {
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

// RoutingRule returns the line of evidence on the rule that decides a packet's way.
func RoutingRule(rule *pb.RoutingRule) string {
	if rule == nil {
		return "No rule in `ip rule` has an answer for them."
	}
	return fmt.Sprintf("Routing rule %d decides: %s.", rule.GetPriority(), strings.Join(ruleWords(rule), " "))
}

// RoutingRuleRemedy knows a rule's maker by the table numbers and the shape that each always uses.
func RoutingRuleRemedy(rule *pb.RoutingRule, out *pb.Link, peers netip.Prefix) string {
	const tailscaleTable, tailscalePriority, firstCloudTable, lastCloudTable = 52, 5270, 30200, 30499
	remove := RemoveRoutingRule(rule)
	exempt := fmt.Sprintf("%s removes the rule", remove)
	if rule.GetPriority() > 1 && rule.GetAction() == pb.RoutingAction_ROUTING_ACTION_LOOKUP {
		exempt = fmt.Sprintf("%s exempts the peers",
			IPRule(rule.GetIpv6(), "add", "pref", number(rule.GetPriority()-1), "to", peers.String(), "lookup", "main"))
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

// RemoveRoutingRule returns the command that deletes a rule.
func RemoveRoutingRule(rule *pb.RoutingRule) shell.Command {
	return IPRule(rule.GetIpv6(), append([]string{"del", "pref", number(rule.GetPriority())}, ruleWords(rule)...)...)
}

// MainTable returns the line of evidence on the main table's route to an address, or "".
func MainTable(host *topology.Host, to netip.Addr) string {
	route := host.RouteIn(topology.MainTable, to)
	if len(route.GetNextHops()) == 0 {
		return ""
	}
	return fmt.Sprintf("The main table has %s.", Route(host, &pb.Hop{Table: topology.MainTable, NextHop: route.GetNextHops()[0]}, to))
}

// LoosenReversePath writes the dots of an interface's name as slashes, as sysctl wants them.
func LoosenReversePath(link string) shell.Command {
	return shell.Command{"sysctl", "-w", "net.ipv4.conf." + strings.ReplaceAll(link, ".", "/") + ".rp_filter=2"}
}
