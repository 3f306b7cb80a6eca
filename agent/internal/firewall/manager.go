package firewall

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// manager tells by names which program maintains a rule, since the kernel keeps no record. Many
// programs share the tables of iptables, so there it goes by the chain.
func (s site) manager() pb.FirewallManager {
	table, chain := s.chain.Table, s.chain.Name
	switch {
	case strings.HasPrefix(table.Name, "firewalld"):
		return pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD
	case isKubeProxyChain(s.chain):
		return pb.FirewallManager_FIREWALL_MANAGER_KUBE_PROXY
	case s.isOfFail2ban():
		return pb.FirewallManager_FIREWALL_MANAGER_FAIL2BAN
	case !belongsToIptables(table):
		return pb.FirewallManager_FIREWALL_MANAGER_NFTABLES
	case strings.HasPrefix(chain, "ufw-"), strings.HasPrefix(chain, "ufw6-"):
		return pb.FirewallManager_FIREWALL_MANAGER_UFW
	case s.rule == nil && (table.HasChain("ufw-user-input") || table.HasChain("ufw6-user-input")): // Disabling ufw removes these.
		return pb.FirewallManager_FIREWALL_MANAGER_UFW
	case table.HasChain("INPUT_ZONES") && (s.chain.Base != nil || strings.HasPrefix(chain, "IN_") || strings.HasSuffix(chain, "_direct")):
		return pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD // With its iptables backend.
	default:
		return pb.FirewallManager_FIREWALL_MANAGER_IPTABLES
	}
}

// isOfFail2ban goes by the prefix that it gives to its tables, chains and ipsets.
func (s site) isOfFail2ban() bool {
	const prefix = "f2b-"
	return strings.HasPrefix(s.chain.Table.Name, prefix) || strings.HasPrefix(s.chain.Name, prefix) ||
		s.rule != nil && slices.ContainsFunc(s.rule.Statements, func(statement rules.Statement) bool {
			search, ok := statement.(rules.Lookup)
			return ok && strings.HasPrefix(search.Set.Name, prefix)
		})
}

func belongsToIptables(table *rules.Table) bool {
	return (table.Family == rules.IPv4 || table.Family == rules.IPv6 || table.Family == rules.ARP) &&
		slices.Contains([]string{"filter", "nat", "mangle", "raw", "security"}, table.Name) &&
		!slices.ContainsFunc(table.BaseChains, func(c *rules.Chain) bool { return !slices.Contains(rules.BuiltInChains, c.Name) })
}
