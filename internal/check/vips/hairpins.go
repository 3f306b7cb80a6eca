package vips

import (
	"fmt"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// CameBack reports whether a caller's SYN was sent back to one of the caller's addresses.
func CameBack(caller *evidence.Node, attempt *pb.EndpointAttempt) bool {
	to, err := netip.ParseAddrPort(attempt.GetCameBackTo())
	return err == nil && caller.Host.LinkOf(to.Addr()) != nil && !stoppedAtHome(attempt)
}

// hairpins finds the backends that cannot reach themselves through their balancer.
func hairpins(c *check.Case, s *scene) (found []*finding.Finding) {
	const mostLines = 6
	turned := each.Where(s.visits, func(v visit) bool { return !v.target.Excused && CameBack(v.Node, v.EndpointAttempt) })
	for _, service := range each.GroupBy(unexplained(c, turned), func(v visit) string { return v.target.HostPort() }) {
		callers := callersOf(service.Items)
		lines := each.Distinct(service.Items, func(v visit) string {
			return fmt.Sprintf("%s's own SYN to %s came in from the network, with its source unchanged, for %s.",
				v.Node.GetName(), netip.AddrPortFrom(v.Addr, v.target.Port.Number), v.GetCameBackTo())
		})
		f := &finding.Finding{
			Code: finding.NetworkBlock, Where: among(callers), Visits: keysOf(service.Items),
			Message:  fmt.Sprintf("%s sends connections from %s back to the caller, which cannot answer itself that way (hairpin)", service.Key, say.Nodes(callers)),
			Evidence: each.AtMost(mostLines, lines),
			Remedy: "Have the balancer or NAT rewrite the source too; on an AWS NLB, turn off client IP preservation. " +
				"Or have its backends call their own address instead.",
		}
		f.Where.Ports = portsOf(service.Items)
		found = append(found, f)
	}
	return found
}
