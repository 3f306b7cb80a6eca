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
	"github.com/probemesh/probemesh/internal/model/topology"
)

func lacpFaults(c *check.Case) (found []*finding.Finding) {
	for _, b := range bondsOf(c) {
		if b.mode() == pb.BondMode_BOND_MODE_LACP {
			found = append(found, judgeLACP(c, b)...)
		}
	}
	return append(found, unansweredLACP(c)...)
}

// hasPartner goes by the port state, which unlike the partner's ID is shown to any user.
func hasPartner(slave *pb.Link) bool {
	return slave.GetSlave().GetLacp().GetActorState()&topology.LACPDefaulted == 0
}

// isUnheard reports whether the slave hears a partner which says that it hears no one.
func isUnheard(slave *pb.Link) bool {
	return hasPartner(slave) && slave.GetSlave().GetLacp().GetPartnerState()&topology.LACPDefaulted != 0
}

func aggregatorOf(slave *pb.Link) uint32 { return slave.GetSlave().GetLacp().GetAggregator() }

func judgeLACP(c *check.Case, b bond) []*finding.Finding {
	working, idle := each.Where(b.Slaves, topology.Working), each.Where(b.Slaves, b.Standby)
	someIdle := 0 < len(idle) && len(idle) < len(working)
	if someIdle && each.Count(idle, isUnheard) == len(idle) {
		return each.Map(idle, func(slave *pb.Link) *finding.Finding { return unheardSlave(c, b, slave) })
	}

	f := &finding.Finding{Code: finding.LACPSplit, Where: finding.On(b.Device)}
	switch {
	case len(working) > 0 && !slices.ContainsFunc(working, hasPartner):
		f.Code = finding.LACPNoPartner
		f.Message = fmt.Sprintf("%s: the switch does not speak LACP", b)
		f.Remedy = "Put " + say.SwitchPort(working...) + " in one LACP port channel, or change the bond's mode to match the switch."
	case len(idle) < len(working) && each.Count(working, isUnheard) == len(working):
		f.Code, f.Harmless = finding.LACPNoPartner, carriesTraffic(c, b.Device)
		f.Message = fmt.Sprintf("%s: the switch speaks LACP, and has fallen back to its defaults as it hears none", b)
		f.Remedy = "Find what keeps the bond's LACP frames from " + say.SwitchPort(working...) + "."
	case len(each.Distinct(working, aggregatorOf)) > 1:
		f.Message = fmt.Sprintf("%s: its slaves are in different LACP aggregators, and only one is used", b)
		f.Remedy = "Put " + say.SwitchPort(working...) + " in the same port channel, at the same speed. Across two switches, check MLAG."
	case len(idle) > 0:
		f.Message = fmt.Sprintf("%s: LACP keeps %s out of the aggregation", b, say.Links(idle))
		f.Remedy = "See why the port channel suspends " + say.SwitchPort(idle...) + ", or holds it in reserve."
	default:
		return nil
	}
	for _, slave := range working {
		f.Evidence = append(f.Evidence, lacpLine(b, slave))
		if len(b.deafAddresses(slave)) > 0 {
			f.Evidence = append(f.Evidence, slave.GetName()+" does not hear the broadcasts that the active slave hears.")
		}
	}
	f.Claims = b.droppedOnStandby(c)
	return []*finding.Finding{f}
}

func unheardSlave(c *check.Case, b bond, slave *pb.Link) *finding.Finding {
	return &finding.Finding{
		Code: finding.BondSlaveLoss, Where: finding.On(b.device(slave)).Egress(), Claims: b.droppedOnStandby(c),
		Message:  fmt.Sprintf("%s: slave %s hears the switch, and the switch does not hear it", b, slave.GetName()),
		Evidence: []string{lacpLine(b, slave), `"defaulted" in the partner's state means that no LACP frame has reached it.`},
		Remedy:   "Check the cable, the transceivers and " + say.SwitchPort(slave) + ".",
	}
}

func lacpLine(b bond, slave *pb.Link) string {
	lacp, use := slave.GetSlave().GetLacp(), "idle"
	if b.Active(slave) {
		use = "in use"
	}
	line := fmt.Sprintf("%s: aggregator %d, %s; %s; own state %s",
		slave.GetName(), lacp.GetAggregator(), use, partnerOf(slave), topology.LACPState(lacp.GetActorState()))
	if lacp.GetActorChurned() || lacp.GetPartnerChurned() {
		line += "; churned"
	}
	return line + "."
}

func partnerOf(slave *pb.Link) string {
	lacp := slave.GetSlave().GetLacp()
	state := topology.LACPState(lacp.GetPartnerState())
	switch {
	case !hasPartner(slave):
		return "no partner"
	case lacp.GetPartnerSystem() == "":
		return fmt.Sprintf("partner (%s), whose ID takes CAP_NET_ADMIN to read", state)
	default:
		return fmt.Sprintf("partner %s key %d (%s)", lacp.GetPartnerSystem(), lacp.GetPartnerKey(), state)
	}
}

// unansweredLACP finds switch ports that expect an 802.3ad bond where there is none.
func unansweredLACP(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(c.Endpoints, bottomOf) {
		e := group.Items[0]
		mayAnswer := len(e.Stack.Opaque) > 0 || e.Stack.Bond.GetBond().GetMode() == pb.BondMode_BOND_MODE_LACP
		heard := each.Where(e.Cables(), func(link *pb.Link) bool { return link.GetLacpHeardFrom() != "" })
		if mayAnswer || len(heard) == 0 {
			continue
		}
		hears := func(link *pb.Link) string {
			return link.GetName() + " hears LACP from " + link.GetLacpHeardFrom() + "."
		}
		f := &finding.Finding{
			Code: finding.LACPNoPartner, Where: finding.On(group.Key), Harmless: carriesTraffic(c, group.Key),
			Message:  fmt.Sprintf("%s: the switch speaks LACP, and this is no 802.3ad bond", group.Key),
			Evidence: each.Map(heard, hears),
			Remedy:   "Make it an 802.3ad bond, or take " + say.SwitchPort(heard...) + " out of the port channel.",
		}
		if f.Harmless {
			f.Evidence = append(f.Evidence, "The port forwards all the same, as one with LACP fallback does.")
			f.Remedy = "Nothing, if the fallback is meant. " + f.Remedy
		}
		found = append(found, f)
	}
	return found
}

// carriesTraffic reports whether an address on a bond or a card has exchanged a packet with anything.
func carriesTraffic(c *check.Case, bottom evidence.Device) bool {
	return slices.ContainsFunc(bottom.Node.Endpoints, func(e *evidence.Endpoint) bool { return bottomOf(e) == bottom && c.Alive(e) })
}
