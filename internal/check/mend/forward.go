package mend

import (
	"fmt"
	"net/netip"
	"regexp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Forward returns the commands that have a node forward the packets from and to a pod range, which a
// rule has stopped. None gets ahead of the chains that enforce NetworkPolicies.
func Forward(node *evidence.Node, match *pb.FirewallMatch, pods netip.Prefix) []finding.Command {
	if !match.GetForwarded() || !isOperators(match) || !pods.IsValid() {
		return nil
	}
	var lines []string
	switch match.GetManager() {
	case pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD:
		lines = []string{fmt.Sprintf("for keep in '' --permanent; do firewall-cmd $keep --zone=trusted --add-source=%s; done", pods)}
	case pb.FirewallManager_FIREWALL_MANAGER_UFW:
		lines = []string{fmt.Sprintf("for end in from to; do ufw route allow $end %s comment %s; done", pods, mark)}
	case pb.FirewallManager_FIREWALL_MANAGER_NFTABLES:
		version := "ip6"
		if pods.Addr().Is4() {
			version = "ip"
		}
		lines = nftInsert(match, []string{fmt.Sprintf("%s saddr %s accept", version, pods), fmt.Sprintf("%s daddr %s accept", version, pods)})
	case pb.FirewallManager_FIREWALL_MANAGER_IPTABLES:
		lines = xtForward(match, pods)
	default:
	}
	return each.Map(lines, func(line string) finding.Command { return finding.Command{Node: node.GetName(), Line: line} })
}

// xtForward accepts just ahead of the first rule of FORWARD that refuses, or at its end. The plug-ins
// put their own jumps at its head.
func xtForward(match *pb.FirewallMatch, pods netip.Prefix) []string {
	if match.GetTable() != "filter" || match.GetChain() != "FORWARD" {
		return nil
	}
	const ahead = `$xt -I FORWARD "$($xt -S FORWARD | awk '/^-A/ { n++; if (!at && / -j (DROP|REJECT)/) at = n } END { print at ? at : n + 1 }')" ${rule#FORWARD }`
	rules := each.Map([]string{"-s", "-d"}, func(end string) string {
		return fmt.Sprintf("%s %s -m comment --comment %s -j ACCEPT", end, pods, mark)
	})
	return xtChain{match.GetLegacy(), "filter", "FORWARD", bootFiles(pods.Addr().Is4())}.add(pods.Addr().Is4(), ahead, rules)
}

// sysctlName keeps a device's name from being taken for shell or for a second setting.
var sysctlName = regexp.MustCompile(`^net\.[\w./-]+$`)

// Enable returns the command that sets a sysctl to 1, now and in a file that is read after all others.
func Enable(node *evidence.Node, sysctl string) []finding.Command {
	if !sysctlName.MatchString(sysctl) {
		return nil
	}
	const file = "/etc/sysctl.d/zz-" + mark + ".conf"
	line := fmt.Sprintf("sysctl -w %[1]s=1 && mkdir -p /etc/sysctl.d && { grep -qsxF '%[1]s=1' %[2]s || echo '%[1]s=1' >>%[2]s; }", sysctl, file)
	return []finding.Command{{Node: node.GetName(), Line: line}}
}
