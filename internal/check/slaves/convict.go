package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// fault is a slave's loss in one direction, for one of the addresses above it.
type fault struct {
	address *evidence.Endpoint
	egress  bool
	total   bool
	limit   evidence.Limit // if only large packets are lost
	proof   string
	lost    []*evidence.Probe
}

// slaveTest returns nil for a slave that passes.
type slaveTest func(*check.Case, *evidence.Endpoint, *pb.Link) *fault

// conviction is all that some tests found against one slave.
type conviction struct {
	bond   bond
	slave  *pb.Link
	faults []*fault
	claims []*evidence.Probe
}

// convict puts every slave to each test in turn. A loss that has convicted one is not held against another.
func convict(c *check.Case, code finding.Code, tests []slaveTest) []*conviction {
	var convictions []*conviction
	bonds, bySlave := bondsOf(c), map[evidence.Device]*conviction{}
	record := func(b bond, slave *pb.Link, f *fault) {
		device := b.device(slave)
		if bySlave[device] == nil {
			bySlave[device] = &conviction{bond: b, slave: slave}
			convictions = append(convictions, bySlave[device])
		}
		v, claims := bySlave[device], each.Where(f.lost, func(p *evidence.Probe) bool { return c.Claimant(p) == nil })
		v.faults, v.claims = append(v.faults, f), append(v.claims, claims...)
		c = c.With(&finding.Finding{Code: code, Where: finding.On(device), Claims: claims})
	}
	for _, test := range tests {
		for _, b := range bonds {
			for _, slave := range b.Slaves {
				for _, e := range b.endpoints {
					if f := test(c, e, slave); f != nil {
						record(b, slave, f)
					}
				}
			}
		}
	}
	return convictions
}

// finding has the message and evidence of a slave that loses something, and no remedy yet.
func (v *conviction) finding(code finding.Code, what string) *finding.Finding {
	var egress, ingress bool
	var lines []string
	for _, f := range v.faults {
		egress, ingress = egress || f.egress, ingress || !f.egress
		line := f.proof
		if len(v.bond.endpoints) > 1 {
			line = fmt.Sprintf("%s on %s: %s", f.address.Addr(), f.address.Link.GetName(), line)
		}
		lines = append(lines, line)
	}
	return &finding.Finding{
		Code: code, Where: finding.On(v.bond.device(v.slave)).Facing(egress, ingress), Claims: v.claims,
		Message:  v.bond.about(v.slave) + " " + say.Loses(what, egress, ingress) + say.OnVLANs(v.addresses()),
		Evidence: lines,
	}
}

func (v *conviction) addresses() []*evidence.Endpoint {
	return each.Distinct(v.faults, func(f *fault) *evidence.Endpoint { return f.address })
}

// affected returns the paths on which the slave costs traffic today.
func (v *conviction) affected() finding.PathSet {
	return crossing(each.Where(v.faults, func(f *fault) bool {
		if f.egress { // In broadcast mode a sibling sends a copy.
			return v.bond.Active(v.slave) && v.bond.mode() != pb.BondMode_BOND_MODE_BROADCAST
		}
		return slices.ContainsFunc(f.lost, func(p *evidence.Probe) bool { return !p.Framed() })
	}))
}

// crossing returns the paths that cross the address of one of some faults, in its direction.
func crossing(faults []*fault) finding.PathSet {
	return func(path evidence.Path) bool {
		return slices.ContainsFunc(faults, func(f *fault) bool { return path.Crosses(f.address, f.egress) })
	}
}
