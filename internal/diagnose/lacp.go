package diagnose

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func lacpFaults(d *diagnosis) {
	for _, b := range d.bonds() {
		if b.mode() == pb.BondMode_BOND_MODE_LACP {
			d.judgeLACP(b)
		}
	}
	unansweredLACP(d)
}

// hasPartner goes by the port state, which unlike the partner's ID is shown to any user.
func hasPartner(slave *pb.Link) bool {
	return slave.GetSlave().GetLacp().GetActorState()&topology.LACPDefaulted == 0
}

// isUnheard reports whether the slave hears a partner which says that it hears no one.
func isUnheard(slave *pb.Link) bool {
	return hasPartner(slave) && slave.GetSlave().GetLacp().GetPartnerState()&topology.LACPDefaulted != 0
}

func (d *diagnosis) unheardSlave(b bond, slave *pb.Link) {
	finding := b.slaveFinding(slave, "slave %s hears the switch, and the switch does not hear it", slave.GetName())
	finding.Direction = pb.Direction_DIRECTION_EGRESS
	finding.Evidence = []string{lacpLine(b, slave), `"defaulted" in the partner's state means that no LACP frame has reached it.`}
	finding.Remedy = "Check the cable, the transceivers and " + switchPort(slave) + "."
	d.explain(d.fail(BondSlaveLoss, finding), d.droppedOnStandby(b))
}

func (d *diagnosis) judgeLACP(b bond) {
	working := each.Where(b.Slaves, topology.Working)
	aggregators := each.Distinct(working, func(slave *pb.Link) uint32 { return slave.GetSlave().GetLacp().GetAggregator() })
	idle := each.Where(working, b.Standby)
	if unheard := each.Where(idle, isUnheard); len(unheard) > 0 && len(unheard) == len(idle) && len(idle) < len(working) {
		for _, slave := range unheard {
			d.unheardSlave(b, slave)
		}
		return
	}
	finding, code := b.finding(), LACPSplit
	switch {
	case len(working) > 0 && !slices.ContainsFunc(working, hasPartner):
		code = LACPNoPartner
		finding.Message = fmt.Sprintf("%s: the switch does not speak LACP", b)
		finding.Remedy = "Put " + switchPort(working...) + " in one LACP port channel, or change the bond's mode to match the switch."
	case len(aggregators) > 1:
		finding.Message = fmt.Sprintf("%s: its slaves are in different LACP aggregators, and only one is used", b)
		finding.Remedy = "Put " + switchPort(working...) + " in the same port channel, at the same speed. Across two switches, check MLAG."
	case len(idle) > 0:
		finding.Message = fmt.Sprintf("%s: LACP keeps %s out of the aggregation", b, linkList(idle))
		finding.Remedy = "See why the port channel suspends " + switchPort(idle...) + ", or holds it in reserve."
	default:
		return
	}
	for _, slave := range working {
		finding.Evidence = append(finding.Evidence, lacpLine(b, slave))
		deaf := slices.ContainsFunc(b.endpoints, func(e *endpoint) bool { return d.listen(e, slave) == missedBeacons })
		if b.Standby(slave) && deaf {
			finding.Evidence = append(finding.Evidence, slave.GetName()+" does not hear the broadcasts that the active slave hears.")
		}
	}
	d.explain(d.fail(code, finding), d.droppedOnStandby(b))
}

func lacpLine(b bond, slave *pb.Link) string {
	lacp := slave.GetSlave().GetLacp()
	partnerState := topology.LACPState(lacp.GetPartnerState())
	parts := []string{fmt.Sprintf("%s: aggregator %d, %s", slave.GetName(), lacp.GetAggregator(), pick(b.Active(slave), "in use", "idle"))}
	switch {
	case !hasPartner(slave):
		parts = append(parts, "no partner")
	case lacp.GetPartnerSystem() != "":
		parts = append(parts, fmt.Sprintf("partner %s key %d (%s)", lacp.GetPartnerSystem(), lacp.GetPartnerKey(), partnerState))
	default:
		parts = append(parts, fmt.Sprintf("partner (%s), whose ID takes CAP_NET_ADMIN to read", partnerState))
	}
	parts = append(parts, "own state "+topology.LACPState(lacp.GetActorState()))
	if lacp.GetActorChurned() || lacp.GetPartnerChurned() {
		parts = append(parts, "churned")
	}
	return strings.Join(parts, "; ") + "."
}

// unansweredLACP finds switch ports that expect an 802.3ad bond where there is none.
func unansweredLACP(d *diagnosis) {
	for _, group := range each.GroupBy(d.Endpoints, func(e *endpoint) device { return device{e.Node, e.Stack.Bottom()} }) {
		e := group.Items[0]
		heard := each.Where(cables(e), func(link *pb.Link) bool { return link.GetLacpHeardFrom() != "" })
		if len(heard) == 0 || len(e.Stack.Opaque) > 0 || e.Stack.Bond.GetBond().GetMode() == pb.BondMode_BOND_MODE_LACP {
			continue
		}
		finding := group.Key.finding()
		finding.Message = fmt.Sprintf("%s: the switch speaks LACP, and this is no 802.3ad bond", group.Key)
		for _, link := range heard {
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s hears LACP from %s.", link.GetName(), link.GetLacpHeardFrom()))
		}
		finding.Remedy = "Make it an 802.3ad bond, or take " + switchPort(heard...) + " out of the port channel."
		d.fail(LACPNoPartner, finding)
	}
}
