package diagnose

import (
	"regexp"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/shell"
)

// nft joins its arguments and parses them again, and has no quotes for a name. Other programs can
// give a table or a chain any name, such as "a; flush ruleset".
var nftName = regexp.MustCompile(`^[A-Za-z_.][\w./-]*$`)

// listChain returns a command that shows a rule's chain: alone, if its name can be written.
func listChain(match *pb.FirewallMatch) shell.Command {
	family, table, chain := match.GetFamily(), match.GetTable(), match.GetChain()
	if match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_IPTABLES {
		command := shell.Command{pick(family == "ip6", "ip6tables", "iptables"), "-t", table, "-S"}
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

// loosenReversePath writes the dots of an interface's name as slashes, as sysctl wants them.
func loosenReversePath(link string) shell.Command {
	return shell.Command{"sysctl", "-w", "net.ipv4.conf." + strings.ReplaceAll(link, ".", "/") + ".rp_filter=2"}
}
