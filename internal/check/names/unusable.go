package names

import (
	"fmt"
	"net/netip"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// answeringFor returns the holders of an address, but for those on which it is dadfailed.
func (d *directory) answeringFor(addr netip.Addr) []*evidence.Node {
	return each.Where(d.holders[addr], func(n *evidence.Node) bool { return n.Host.Barred(addr) == nil })
}

// heldInVain reports whether nodes have an address, and none of them answers for it.
func (d *directory) heldInVain(addr netip.Addr) bool {
	return d.isHeld(addr) && len(d.answeringFor(addr)) == 0
}

func unusableFinding(holder *evidence.Node, visits []*visit, service string) *finding.Finding {
	address := holder.Host.Barred(visits[0].Addr)
	on := evidence.Device{Node: holder, Link: address.Link}
	return &finding.Finding{
		Code: finding.AddressMissing, Where: finding.On(on),
		Message: fmt.Sprintf("%s does not answer for the address of %s, which is dadfailed", on, service),
		Evidence: []string{
			fmt.Sprintf("Another machine held %s when it was added. The kernel does not try again.", address.Addr()),
			callerList(visits) + " could not connect.",
		},
		Remedy: fmt.Sprintf("See that no other machine holds it, run %s, and add it again. Have a virtual IP added with nodad.",
			shell.Command{"ip", "address", "del", address.String(), "dev", address.Link.GetName()}),
	}
}
