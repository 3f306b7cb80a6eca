package slaves

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func slavesDown(c *check.Case) (found []*finding.Finding) {
	for _, b := range bondsOf(c) {
		for _, slave := range b.Slaves {
			if !topology.Working(slave) {
				found = append(found, slaveDown(c, b, slave))
			}
		}
	}
	return found
}

func slaveDown(c *check.Case, b bond, slave *pb.Link) *finding.Finding {
	left := words.Count(each.Count(b.Slaves, topology.Working), "working slave")
	f := &finding.Finding{
		Code: finding.BondSlaveDown, Where: finding.On(b.device(slave)),
		Message:  b.about(slave) + " is down",
		Evidence: []string{say.SlaveState(slave), "The bond is left with " + left + "."},
		Remedy:   "Check the cable, the transceiver and " + say.SwitchPort(slave) + ".",
	}
	switch {
	case !slave.GetUp():
		f.Remedy = "Bring it up, and find out why its configuration did not."
	case !slave.GetCarrier():
		f.Message = b.about(slave) + " has no carrier"
	}
	if stillUsed := slave.GetSlave().GetMonitorUp() && !slave.GetSlave().GetStandby(); stillUsed {
		f.Evidence = append(f.Evidence, "The bond has not noticed, and still sends by it.")
		f.Claims = c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return b.mayHaveGiven(p, slave) })
		f.Masks = c.NeverWorked(f.Claims)
	}
	return f
}

// mayHaveGiven reports whether a lost packet, or the ARP that it waited for, may have gone to a slave.
func (b bond) mayHaveGiven(p *evidence.Probe, slave *pb.Link) bool {
	if p.LastSeen.Stalled() {
		return slices.ContainsFunc(b.endpoints, p.Touches)
	}
	pinned := p.Framed() && !p.LastSeen.OnReturn()
	if pinned || !p.LastSeen.OnWire() || !slices.Contains(b.endpoints, p.Way().From) {
		return false
	}
	isSibling := func(name string) bool { return name != slave.GetName() }
	return !slices.ContainsFunc(b.SlavesAmong(p.Departure().GetInterfaces()), isSibling)
}
