package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// hearing is what listening on a standby has shown.
type hearing int

const (
	// noBeacons proves nothing: some fabrics suppress broadcasts.
	noBeacons hearing = iota
	heardBeacons
	// missedBeacons means that an active sibling heard what the standby did not.
	missedBeacons
)

func (d *diagnosis) listen(e *endpoint, standby *pb.Link) hearing {
	result := noBeacons
	for _, beacon := range e.Node.GetBeacons() {
		source, _ := netip.ParseAddr(beacon.GetSource())
		heardOn := e.Node.Host.Link(beacon.GetInterface())
		switch {
		case !e.Contains(source) || !slices.Contains(e.Stack.Slaves, heardOn):
		case heardOn == standby:
			return heardBeacons
		case e.Stack.Active(heardOn):
			result = missedBeacons
		}
	}
	return result
}

func deafStandbys(d *diagnosis) {
	for _, b := range d.bonds() {
		for _, slave := range each.Where(b.Slaves, b.Standby) {
			deaf := each.Where(b.endpoints, func(e *endpoint) bool { return d.listen(e, slave) == missedBeacons })
			if len(deaf) == 0 || slave.GetSlave().GetLacp() != nil { // LACP has said why it is idle.
				continue
			}
			subnets := each.Distinct(deaf, func(e *endpoint) string { return e.Masked().String() })
			line := fmt.Sprintf("%s heard the peers' broadcasts on %s, and %s heard none.",
				siblingsOf(deaf[0], slave), words.List(subnets), slave.GetName())
			if c := d.found(b.node, slave, BondSlaveLoss); c != nil { // It cannot send either.
				c.Direction, c.Evidence = pb.Direction_DIRECTION_BOTH, append(c.Evidence, line)
				c.Message = fmt.Sprintf("%s: standby slave %s %s%s", b, slave.GetName(), losesPhrase("everything", true, true), onVLANs(deaf))
				continue
			}
			finding := b.slaveFinding(slave, "standby slave %s has carrier and hears nothing%s", slave.GetName(), onVLANs(deaf))
			finding.Direction = pb.Direction_DIRECTION_INGRESS
			finding.Evidence = []string{line, "All is well until the bond fails over to it."}
			finding.Remedy = "Check that " + switchPort(slave) + " is in the same VLANs as the active slave's."
			d.fail(BondSlaveLoss, finding)
		}
	}
}

// onlyStandbyHears reports whether a standby heard broadcasts that no slave in use did.
func (d *diagnosis) onlyStandbyHears(e *endpoint) bool {
	hearing := each.Where(e.Stack.Slaves, func(slave *pb.Link) bool { return d.listen(e, slave) == heardBeacons })
	return len(hearing) > 0 && !slices.ContainsFunc(hearing, e.Stack.Active)
}
