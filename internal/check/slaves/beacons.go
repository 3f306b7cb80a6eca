package slaves

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// beaconsPerSubnet is how many hosts broadcast for the standbys on a subnet to hear.
const beaconsPerSubnet = 4

func addBeacons(p *check.Planner) {
	witnessing := each.Where(p.Endpoints, func(e *evidence.Endpoint) bool { return e.Node.GetWitnessing() })
	for _, subnet := range each.GroupBy(witnessing, (*evidence.Endpoint).Masked) {
		if !slices.ContainsFunc(subnet.Items, isBonded) {
			continue
		}
		for i, e := range subnet.Items {
			// A bond that hears its own broadcast is not on aggregated switch ports.
			if i < beaconsPerSubnet || e.Stack.NeedsStaticAggregation() {
				p.Round.Beacons = append(p.Round.Beacons, e)
			}
		}
	}
}

// hearers returns the slaves under an address that heard a broadcast from its subnet.
func hearers(e *evidence.Endpoint) (slaves []*pb.Link) {
	for _, beacon := range e.Node.GetBeacons() {
		source, _ := netip.ParseAddr(beacon.GetSource())
		if link := e.Node.Host.Link(beacon.GetInterface()); e.Contains(source) && slices.Contains(e.Stack.Slaves, link) {
			slaves = append(slaves, link)
		}
	}
	return slaves
}

func hearsBroadcasts(e *evidence.Endpoint, slave *pb.Link) bool {
	return slices.Contains(hearers(e), slave)
}

// OnlyStandbyHears reports whether a standby heard broadcasts that no slave in use did.
func OnlyStandbyHears(e *evidence.Endpoint) bool {
	slaves := hearers(e)
	return len(slaves) > 0 && !slices.ContainsFunc(slaves, e.Stack.Active)
}

// deafAddresses returns those for which a standby missed the broadcasts that a slave in use heard.
// Silence on all slaves proves nothing: some fabrics suppress broadcasts.
func (b bond) deafAddresses(slave *pb.Link) []*evidence.Endpoint {
	return each.Where(b.endpoints, func(e *evidence.Endpoint) bool {
		return b.Standby(slave) && !hearsBroadcasts(e, slave) && slices.ContainsFunc(hearers(e), b.Active)
	})
}

// hearsItselfOn returns the slaves that heard a beacon of the bond's own.
func (b bond) hearsItselfOn() []string {
	var heardOn []string
	for _, beacon := range b.Node.GetBeacons() {
		if slices.ContainsFunc(b.endpoints, func(e *evidence.Endpoint) bool { return e.Addr().String() == beacon.GetSource() }) {
			heardOn = append(heardOn, beacon.GetInterface())
		}
	}
	return b.SlavesAmong(heardOn)
}
