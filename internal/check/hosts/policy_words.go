package hosts

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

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
		remove := say.RemoveRoutingRule(d.rule)
		return fmt.Sprintf("Put that rule after the one that looks up the local table, or remove it with %s.", remove)
	}
	return fmt.Sprintf("Run %s on %s, and find what removed that rule. systemd-networkd does so after Cilium has moved it, unless ManageForeignRoutingPolicyRules is off.",
		say.IPRule(d.ipv6, "add", "pref", "0", "lookup", "local"), d.Node.GetName())
}
