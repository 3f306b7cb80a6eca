package say

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// behindRule returns what explains a rule's effect, apart from its sets.
func behindRule(match *pb.FirewallMatch) (lines []string) {
	if match.GetLegacy() {
		lines = append(lines, "The kernel applies iptables-legacy as well as nftables, and `nft list ruleset` does not show it.")
	}
	switch targets := words.List(match.GetRedirectedTo()); {
	case targets != "" && match.GetForwarded():
		lines = append(lines, "The packets are redirected to "+targets+", so they cross the forward chains and not the input chains.")
	case targets != "":
		lines = append(lines, "The packets are redirected to "+targets+".")
	}
	if match.GetOneWay() {
		lines = append(lines, "Its connection tracking sees only one direction of the connection, and so holds these packets to be invalid.")
	}
	return lines
}

func setsOf(matches []*pb.FirewallMatch) []each.Group[string, *pb.SetMembership] {
	const mostSets = 3
	var all []*pb.SetMembership
	for _, match := range matches {
		all = append(all, match.GetSets()...)
	}
	return each.AtMost(mostSets, each.GroupBy(all, func(m *pb.SetMembership) string {
		verb := "lacks"
		if m.GetPresent() {
			verb = "holds"
		}
		if m.GetTable() == "" {
			return fmt.Sprintf("The ipset %s %s", m.GetName(), verb)
		}
		return fmt.Sprintf("The set %s of table %s %s %s", m.GetName(), m.GetFamily(), m.GetTable(), verb)
	}))
}

// Sets returns the lines of evidence on the sets that decide what a rule does to some packets.
func Sets(matches ...*pb.FirewallMatch) (lines []string) {
	for _, set := range setsOf(matches) {
		line := set.Key + " " + words.List(each.Distinct(set.Items, (*pb.SetMembership).GetElement))
		if !set.Items[0].GetPresent() {
			line += ", which would let the packets pass"
		}
		lines = append(lines, line+".")
	}
	return lines
}

// RuleRemedy returns the next step against a rule that stopped some packets to a port. general is
// the one for a rule with nothing special about it.
func RuleRemedy(general string, p port.Port, matches ...*pb.FirewallMatch) string {
	match, sets := matches[0], setsOf(matches)
	held := slices.IndexFunc(sets, func(set each.Group[string, *pb.SetMembership]) bool { return set.Items[0].GetPresent() })
	keeper, managed := Keeper(match)
	switch {
	case match.GetEntry() != nil:
		return fmt.Sprintf("Run %s. The entry has outlived its rule, and lasts while packets keep coming.", forgetEntry(match.GetEntry()))
	case match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_KUBE_PROXY, match.GetNodePort() == pb.NodePortUse_NODE_PORT_USE_SERVED:
		return "kube-proxy does that for a Service. See that the Service has ready endpoints that this node can reach, and that kube-proxy is running."
	case managed:
		return keeper
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		return fmt.Sprintf("Remove that rule, or mend what it forwards to; %s lists the chain.%s", ListChain(match), forgetRedirected(match, p))
	case match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_FAIL2BAN:
		return "fail2ban has banned the address. Lift the ban with `fail2ban-client unban ADDRESS`, add the cluster's networks to its ignoreip, and find out what set it off."
	case match.GetOneWay() && !match.GetForwarded():
		return "Track both directions of this traffic or neither: look for a notrack rule that covers only one."
	case held >= 0:
		return fmt.Sprintf("Take it out of the set%s, and out of whatever fills the set.", changeSet(sets[held].Items))
	case len(sets) > 0:
		return fmt.Sprintf("If %s is meant to allow this traffic, add to it%s and save the change. Otherwise: %s", sets[0].Items[0].GetName(), changeSet(sets[0].Items), general)
	case match.GetForwarded() && !match.GetOneWay():
		return fmt.Sprintf("Accept redirected connections ahead of that rule, as `ct status dnat accept` does; %s lists the chain. Save the change.", ListChain(match))
	default:
		return general
	}
}

// nft joins its arguments and parses them again, and has no quotes for a name. Other programs can
// give a table or a chain any name, such as "a; flush ruleset".
var (
	nftName    = regexp.MustCompile(`^[A-Za-z_.][\w./-]*$`)
	setElement = regexp.MustCompile(`^\w[\w.:/,-]*( \. \w[\w.:/-]*)*$`)
)

// changeSet returns " with COMMAND" for a set's first element, or "" if that cannot be written.
func changeSet(memberships []*pb.SetMembership) string {
	m, verb := memberships[0], "add"
	if m.GetPresent() {
		verb = "delete"
	}
	command := shell.Command{"nft", verb, "element", m.GetFamily(), m.GetTable(), m.GetName(), "{ " + m.GetElement() + " }"}
	names := []string{m.GetFamily(), m.GetTable(), m.GetName()}
	if m.GetTable() == "" {
		command, names = shell.Command{"ipset", verb[:len("del")], m.GetName(), m.GetElement()}, names[2:]
	}
	if !setElement.MatchString(m.GetElement()) || slices.ContainsFunc(names, func(name string) bool { return !nftName.MatchString(name) }) {
		return ""
	}
	return " with " + command.String()
}

func forgetEntry(entry *pb.TrackedConnection) shell.Command {
	command := shell.Command{"conntrack", "-D", "-p", fmt.Sprint(entry.GetProtocol())}
	if name, hasPorts := map[uint32]string{6: "tcp", 17: "udp"}[entry.GetProtocol()]; hasPorts {
		command = shell.Command{"conntrack", "-D", "-p", name, "--orig-port-dst", fmt.Sprint(entry.GetPort())}
	}
	return append(command, "--orig-src", entry.GetSource(), "--orig-dst", entry.GetDestination())
}

// forgetRedirected returns the sentence on the connections that a rule has redirected, with a space before it.
func forgetRedirected(match *pb.FirewallMatch, p port.Port) string {
	targets := evidence.RedirectedTo(match)
	if len(targets) == 0 {
		return ""
	}
	command := shell.Command{"conntrack", "-D", "--dst-nat", "--reply-src", targets[0].String()}
	if p.IsTCP() {
		command = append(command, "-p", "tcp", "--orig-port-dst", fmt.Sprint(p.Number))
	} else if p.Carrier().IsUDP() {
		command = append(command, "-p", "udp", "--orig-port-dst", fmt.Sprint(p.Number))
	}
	return fmt.Sprintf(" Connections keep their old destination until you run %s.", command)
}

// ListChain returns a command that shows a rule's chain: alone, if its name can be written.
func ListChain(match *pb.FirewallMatch) shell.Command {
	family, table, chain := match.GetFamily(), match.GetTable(), match.GetChain()
	program := map[string]string{"ip": "iptables", "ip6": "ip6tables"}[family]
	if program != "" && (match.GetLegacy() || match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_IPTABLES) {
		if match.GetLegacy() {
			program += "-legacy"
		}
		command := shell.Command{program, "-t", table, "-S"}
		if shell.IsOption(chain) || strings.HasPrefix(chain, "!") { // iptables has no "--" for these.
			return command
		}
		return append(command, chain)
	}
	if !nftName.MatchString(family) || !nftName.MatchString(table) || !nftName.MatchString(chain) {
		return shell.Command{"nft", "-a", "list", "ruleset"}
	}
	return shell.Command{"nft", "-a", "list", "chain", family, table, chain}
}
