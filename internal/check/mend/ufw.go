package mend

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// ufw uses its command where that can do the job, and else its before.rules.
func ufw(match *pb.FirewallMatch, openings []opening) (lines []string) {
	passes := func(part string) bool {
		return slices.ContainsFunc(chainsOf(match), func(chain string) bool { return strings.Contains(chain, part) })
	}
	byUser := passes("-user-")
	early := passes("-before-") && !byUser // The user's rules come too late.
	var others []opening
	for _, o := range openings {
		if known := o.carrier.HasNumber() || o.carrier == port.ESP; early || o.answers || !known {
			others = append(others, o)
			continue
		}
		lines = append(lines, forEachPeer(o, func(peer string) string {
			rule := ufwRule(o, peer)
			prepend := fmt.Sprintf("ufw prepend %s comment %s", rule, mark)
			if !byUser {
				return prepend
			}
			// ufw skips a rule if it has one for the same packets, even one that denies them or comes too late.
			return fmt.Sprintf("ufw %[1]s; ufw delete %[1]s; %[2]s", rule, prepend)
		}))
	}
	for _, group := range each.GroupBy(others, func(o opening) xtPlace { return beforeRules(o.traffic) }) {
		lines = append(lines, xtChain{match.GetLegacy(), "filter", group.Key.chain, []string{group.Key.file}}.insert(group.Items)...)
	}
	return lines
}

// xtPlace is a chain, and the file that fills it.
type xtPlace struct{ chain, file string }

func beforeRules(t traffic) xtPlace {
	version, hook := "6", "output"
	if t.ipv4 {
		version = ""
	}
	if t.inbound {
		hook = "input"
	}
	return xtPlace{"ufw" + version + "-before-" + hook, "/etc/ufw/before" + version + ".rules"}
}

func ufwRule(o opening, peer string) string {
	protocol, ports := "esp", ""
	if o.carrier.HasNumber() {
		protocol, ports = o.protocol(), " port "+o.portList()
	}
	if o.inbound {
		return fmt.Sprintf("allow in proto %s from %s to any%s", protocol, peer, ports)
	}
	return fmt.Sprintf("allow out proto %s to %s%s", protocol, peer, ports)
}

// forEachPeer returns a line that runs a command for each of an opening's peers.
func forEachPeer(o opening, command func(peer string) string) string {
	if len(o.peers) == 1 {
		return command(o.peers[0])
	}
	return "for peer in " + strings.Join(o.peers, " ") + "; do " + command("$peer") + "; done"
}
