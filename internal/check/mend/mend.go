// Package mend writes the commands that open a host's firewall to what the cluster needs, and to
// nothing else. Each is one line of POSIX shell that takes effect at once, lasts, and may be run again.
// None flushes a chain or saves the live ruleset, which holds the rules of the cluster and of Docker.
//
// The rules go here, at once and for the next boot:
//
//	ufw        ufw prepend; for ICMP, IP-in-IP and VRRP, ufw-before-input and before.rules
//	firewalld  a rich rule of the first priority in the zone or policy that blocks; it takes 0.7
//	nftables   the head of the base chain, and the end of nftables.conf if that still loads
//	iptables   the head of the built-in chain, and the distribution's file of saved rules
//
// Block has no commands for a rule that another program keeps, that redirects or bans by a set, or that
// is in a mangle, nat, netdev or bridge table. Nor has it for ARP, fragments, endpoints or very many peers.
package mend

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// mark is the comment by which an operator finds the added rules again.
const mark = "probemesh"

// Block returns the commands that let through what one filter has stopped. There are none if
// accepting the packets ahead of its rule would be wrong, or would not help.
func Block(c *check.Case, lost []*evidence.Probe) []finding.Command {
	if slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return !mayOverrule(p.Firewall()) }) {
		return nil
	}
	node := lost[0].Filter().Node
	var lines []string
	// firewalld's last rule is one for all zones, so one rule may be reached in several ways.
	type route struct{ chains, device string }
	routeOf := func(p *evidence.Probe) route {
		if p.Firewall().GetManager() != pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD {
			return route{chains: baseChain(p.Firewall())}
		}
		return route{chains: strings.Join(p.Firewall().GetVia(), " "), device: p.EndAt(node).WaysOut()[0].GetName()}
	}
	for _, alike := range each.GroupBy(lost, routeOf) {
		lines = append(lines, commands(alike.Items[0].Firewall(), alike.Key.device, openingsFor(c, alike.Items))...)
	}
	return each.Map(each.Unique(lines), func(line string) finding.Command { return finding.Command{Node: node.GetName(), Line: line} })
}

func mayOverrule(match *pb.FirewallMatch) bool { return !match.GetForwarded() && isOperators(match) }

// isOperators reports whether a rule is the operator's own, and simply does not admit a packet.
func isOperators(match *pb.FirewallMatch) bool {
	banned := slices.ContainsFunc(match.GetSets(), (*pb.SetMembership).GetPresent)
	if _, managed := say.Keeper(match); managed || banned || match.GetOneWay() {
		return false
	}
	return evidence.Blocks(match)
}

// commands returns the lines that put openings ahead of a rule.
func commands(match *pb.FirewallMatch, device string, openings []opening) []string {
	switch match.GetManager() {
	case pb.FirewallManager_FIREWALL_MANAGER_UFW:
		return ufw(match, openings)
	case pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD:
		return firewalld(match, device, openings)
	case pb.FirewallManager_FIREWALL_MANAGER_NFTABLES:
		return nftables(match, openings)
	case pb.FirewallManager_FIREWALL_MANAGER_IPTABLES:
		return iptables(match, openings)
	default:
		return nil
	}
}

// chainsOf returns the chains from the hook to a rule.
func chainsOf(match *pb.FirewallMatch) []string {
	return slices.Concat(match.GetVia(), []string{match.GetChain()})
}

func baseChain(match *pb.FirewallMatch) string { return chainsOf(match)[0] }

// forEachRule returns lines that apply and save rules, which hold no single quote. Each line begins
// with its rules, since they are what an operator reviews, and fits the 4,096 bytes that a terminal takes.
func forEachRule(rules []string, lookUp, apply, save string) (lines []string) {
	const mostBytes = 3000
	for len(rules) > 0 {
		n := 1
		for n < len(rules) && len(strings.Join(rules[:n+1], "' '")) <= mostBytes {
			n++
		}
		lines = append(lines, fmt.Sprintf("for rule in '%s'; do %s; %s; %s; done", strings.Join(rules[:n], "' '"), lookUp, apply, save))
		rules = rules[n:]
	}
	return lines
}

// notSaved owns up to a rule that the next boot will lose.
const notSaved = `echo "not saved, add it to what loads this firewall: $rule" >&2`

// firstFile returns a command that sets $file to the first of some files that exists, or to nothing.
func firstFile(paths ...string) string {
	if len(paths) == 1 {
		return "file=" + paths[0]
	}
	return "file=$(ls " + strings.Join(paths, " ") + " 2>/dev/null | head -n 1)"
}
