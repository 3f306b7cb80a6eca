package slaves

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func bondSettings(c *check.Case) (found []*finding.Finding) {
	for _, b := range bondsOf(c) {
		for _, f := range []*finding.Finding{unmonitored(b), unequalSpeeds(b), trafficOnStandby(c, b), unaggregatedPorts(b)} {
			if f != nil {
				found = append(found, f)
			}
		}
	}
	return found
}

func unmonitored(b bond) *finding.Finding {
	if settings := b.Link.GetBond(); settings.GetMiimonMs() != 0 || settings.GetArpIntervalMs() != 0 {
		return nil
	}
	return &finding.Finding{
		Code: finding.BondConfig, Where: finding.On(b.Device), Harmless: true,
		Message:  fmt.Sprintf("%s: nothing monitors its links, so it will go on using a slave that fails", b),
		Evidence: []string{"miimon and arp_interval are both 0."},
		Remedy:   "Set miimon to 100.",
	}
}

func unequalSpeeds(b bond) *finding.Finding {
	known := each.Where(b.Slaves, func(slave *pb.Link) bool { return slave.GetSpeedMbps() > 0 })
	if len(each.Distinct(known, (*pb.Link).GetSpeedMbps)) < 2 {
		return nil
	}
	speed := func(slave *pb.Link) string {
		return fmt.Sprintf("%s runs at %d Mbit/s.", slave.GetName(), slave.GetSpeedMbps())
	}
	return &finding.Finding{
		Code: finding.BondConfig, Where: finding.On(b.Device), Harmless: true,
		Message:  fmt.Sprintf("%s: its slaves run at unequal speeds", b),
		Evidence: each.Map(known, speed),
		Remedy:   "Check the cable, the transceiver and the switch port of the slower one.",
	}
}

func trafficOnStandby(c *check.Case, b bond) *finding.Finding {
	dropped := b.droppedOnStandby(c)
	if len(dropped) == 0 {
		return nil
	}
	return &finding.Finding{
		Code: finding.BondConfig, Where: finding.On(b.Device), Claims: dropped,
		Message: fmt.Sprintf("%s: the switch sends traffic to a slave that the bond is not using", b),
		Evidence: []string{fmt.Sprintf("The mode is %s. %s arrived on a standby, where the bond discards them.",
			topology.ModeName(b.mode()), words.Count(len(dropped), "probe"))},
		Remedy: "Make the two sides agree: take " + say.SwitchPort(b.Slaves...) + " out of their aggregation, or change the bond's mode.",
	}
}

func unaggregatedPorts(b bond) *finding.Finding {
	echoed := b.hearsItselfOn()
	if !b.NeedsStaticAggregation() || len(echoed) == 0 {
		return nil
	}
	return &finding.Finding{
		Code: finding.BondConfig, Where: finding.On(b.Device), Harmless: true,
		Message:  fmt.Sprintf("%s: %s needs aggregated switch ports, and these are not", b, topology.ModeName(b.mode())),
		Evidence: []string{"The bond's own broadcast came back on " + words.List(echoed) + ", so its MAC flaps between the ports."},
		Remedy:   "Put " + say.SwitchPort(b.Slaves...) + " in one static aggregation, or use active-backup.",
	}
}
