package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// bond is a running kernel bond under checked addresses.
type bond struct {
	device
	topology.Stack
	endpoints []*endpoint
}

func (d *diagnosis) bonds() []bond {
	var bonds []bond
	for _, group := range each.GroupBy(d.Endpoints, func(e *endpoint) device { return device{e.Node, e.Stack.Bond} }) {
		if topology.Running(group.Key.link) {
			bonds = append(bonds, bond{group.Key, group.Items[0].Stack, group.Items})
		}
	}
	return bonds
}

// slaveFinding starts a finding on one of the bond's slaves.
func (b bond) slaveFinding(slave *pb.Link, format string, args ...any) *pb.Finding {
	finding := device{b.node, slave}.finding()
	finding.Message = fmt.Sprintf("%s: %s", b, fmt.Sprintf(format, args...))
	return finding
}

func (b bond) mode() pb.BondMode { return b.link.GetBond().GetMode() }

func (b bond) title(slave *pb.Link) string {
	return pick(b.Standby(slave), "standby slave ", "slave ") + slave.GetName()
}

// label says which address a line of evidence is about, if the bond has several.
func (b bond) label(e *endpoint) string {
	return pick(len(b.endpoints) > 1, fmt.Sprintf("%s on %s: ", e.Addr(), e.Link.GetName()), "")
}

func slaveState(slave *pb.Link) string {
	state := "is up"
	switch {
	case !slave.GetUp():
		state = "is administratively down"
	case !slave.GetCarrier():
		state = "has no carrier"
	case !slave.GetSlave().GetMonitorUp():
		state = "has carrier, and the bond's monitor takes it for down"
	}
	if failures := slave.GetSlave().GetLinkFailures(); failures > 0 {
		state += "; its link has failed " + words.Count(failures, "time")
	}
	return slave.GetName() + " " + state + "."
}

func slavesDown(d *diagnosis) {
	for _, b := range d.bonds() {
		for _, slave := range each.Where(b.Slaves, func(slave *pb.Link) bool { return !topology.Working(slave) }) {
			unplugged := slave.GetUp() && !slave.GetCarrier()
			left := words.Count(each.Count(b.Slaves, topology.Working), "working slave")
			finding := b.slaveFinding(slave, "slave %s %s", slave.GetName(), pick(unplugged, "has no carrier", "is down"))
			finding.Evidence = []string{slaveState(slave), "The bond is left with " + left + "."}
			finding.Remedy = "Bring it up, and find out why its configuration did not."
			if slave.GetUp() {
				finding.Remedy = "Check the cable, the transceiver and " + switchPort(slave) + "."
			}
			c := d.fail(BondSlaveDown, finding)
			if slave.GetSlave().GetMonitorUp() && !slave.GetSlave().GetStandby() {
				c.Evidence = append(c.Evidence, "The bond has not noticed, and still sends by it.")
				d.explainAll(c, func(p *probe) bool { return b.mayHaveGiven(p, slave) })
			}
		}
	}
}

// mayHaveGiven reports whether a lost packet, or the ARP that it waited for, may have gone to a slave.
func (b bond) mayHaveGiven(p *probe, slave *pb.Link) bool {
	if p.Place.Stalled() {
		return slices.ContainsFunc(b.endpoints, p.Touches)
	}
	bySibling := slices.ContainsFunc(b.SlavesAmong(p.Departure().GetInterfaces()), func(name string) bool { return name != slave.GetName() })
	byBond := slices.Contains(b.endpoints, p.Way().From) && (!p.Framed() || p.Place.OnReturn())
	return byBond && p.Place.OnWire() && !bySibling
}

// droppedOnStandby returns the probes that the switch delivered to a slave that the bond is not
// using, and that it therefore discarded.
func (d *diagnosis) droppedOnStandby(b bond) []*probe {
	return each.Where(d.probes, func(p *probe) bool {
		if discarded := inbound(p) && slices.Contains(b.endpoints, p.Way().To) && d.blame[p] == nil; !discarded {
			return false
		}
		_, seen := p.Receiver()
		arrivedOn := b.SlavesAmong(seen.GetInterfaces())
		onActive := slices.ContainsFunc(arrivedOn, func(name string) bool { return b.Active(b.node.Host.Link(name)) })
		return len(arrivedOn) > 0 && !onActive
	})
}

func bondSettings(d *diagnosis) {
	for _, b := range d.bonds() {
		odd := func(message, remedy string, evidence ...string) *pb.Finding {
			finding := b.finding()
			finding.Message, finding.Remedy, finding.Evidence = fmt.Sprintf("%s: %s", b, message), remedy, evidence
			return finding
		}
		mode := topology.ModeName(b.mode())
		if settings := b.link.GetBond(); settings.GetMiimonMs() == 0 && settings.GetArpIntervalMs() == 0 {
			d.warn(BondConfig, odd("nothing monitors its links, so it will go on using a slave that fails",
				"Set miimon to 100.", "miimon and arp_interval are both 0."))
		}
		timed := each.Where(b.Slaves, func(slave *pb.Link) bool { return slave.GetSpeedMbps() > 0 })
		if len(each.Distinct(timed, (*pb.Link).GetSpeedMbps)) > 1 {
			speeds := each.Map(timed, func(slave *pb.Link) string {
				return fmt.Sprintf("%s runs at %d Mbit/s.", slave.GetName(), slave.GetSpeedMbps())
			})
			d.warn(BondConfig, odd("its slaves run at unequal speeds",
				"Check the cable, the transceiver and the switch port of the slower one.", speeds...))
		}
		if dropped := d.droppedOnStandby(b); len(dropped) > 0 {
			d.failIfHarmful(BondConfig, odd("the switch sends traffic to a slave that the bond is not using",
				"Make the two sides agree: take "+switchPort(b.Slaves...)+" out of their aggregation, or change the bond's mode.",
				fmt.Sprintf("The mode is %s. %s arrived on a standby, where the bond discards them.",
					mode, words.Count(len(dropped), "probe"))), dropped)
		}
		if echoed := b.hearsItself(); b.NeedsStaticAggregation() && len(echoed) > 0 {
			d.warn(BondConfig, odd(mode+" needs aggregated switch ports, and these are not",
				"Put "+switchPort(b.Slaves...)+" in one static aggregation, or use active-backup.",
				"The bond's own broadcast came back on "+words.List(echoed)+", so its MAC flaps between the ports."))
		}
	}
}

// hearsItself returns the slaves that heard a beacon of the bond's own.
func (b bond) hearsItself() []string {
	var heardOn []string
	for _, beacon := range b.node.GetBeacons() {
		if slices.ContainsFunc(b.endpoints, func(e *endpoint) bool { return e.Addr().String() == beacon.GetSource() }) {
			heardOn = append(heardOn, beacon.GetInterface())
		}
	}
	return b.SlavesAmong(heardOn)
}
