package names

import (
	"fmt"
	"net/netip"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// cameBack reports whether the caller's SYN was sent back to one of the caller's addresses.
func (v *visit) cameBack() bool {
	to, err := netip.ParseAddrPort(v.GetCameBackTo())
	return err == nil && v.Node.Host.LinkOf(to.Addr()) != nil
}

func hairpinFinding(visits []*visit, service string) *finding.Finding {
	const mostLines = 6
	lines := each.Distinct(visits, func(v *visit) string {
		return fmt.Sprintf("%s's own SYN to %s came in from the network, with its source unchanged, for %s.", v.Node.GetName(), v.socket(), v.GetCameBackTo())
	})
	return &finding.Finding{
		Code:     finding.NetworkBlock,
		Message:  fmt.Sprintf("%s sends connections from %s back to the caller, which cannot answer itself that way (hairpin)", service, callerList(visits)),
		Evidence: each.AtMost(mostLines, lines),
		Remedy: "Have the balancer or NAT rewrite the source too; on an AWS NLB, turn off client IP preservation. " +
			"Or have its backends call their own address instead.",
	}
}
