package hosts

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// barredCopies finds hosts that have a peer's address as a dadfailed one. They take the peer's
// neighbour advertisements for another conflict, and learn no MAC from them.
func barredCopies(c *check.Case) (found []*finding.Finding) {
	type copied struct {
		on *evidence.Node
		of *evidence.Endpoint
	}
	stalled := c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
		return p.LastSeen.Stalled() && !p.WaitsForGateway() && p.Way().From.Node.Host.Barred(p.Way().To.Addr()) != nil
	})
	for _, group := range each.GroupBy(stalled, func(p *evidence.Probe) copied { return copied{p.Way().From.Node, p.Way().To} }) {
		address := group.Key.on.Host.Barred(group.Key.of.Addr())
		on := evidence.Device{Node: group.Key.on, Link: address.Link}
		found = append(found, &finding.Finding{
			Code: finding.AddressDuplicate, Where: finding.On(on), Claims: group.Items,
			Message:  fmt.Sprintf("%s has %s's address %s too, as dadfailed", on, group.Key.of.Node.GetName(), address.Addr()),
			Evidence: []string{"While it has, it ignores the answers to neighbour discovery for that address."},
			Remedy:   fmt.Sprintf("Run %s on %s.", shell.Command{"ip", "address", "del", address.String(), "dev", address.Link.GetName()}, on.Node.GetName()),
		})
	}
	return found
}
