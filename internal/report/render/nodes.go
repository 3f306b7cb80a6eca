package render

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Nodes returns the view of the members, with their interfaces and bonds.
func Nodes(ev *evidence.Evidence, style Style) string {
	p := newPage(style)
	listFirst := len(ev.Report.GetFindings()) == 0 // It is what was asked for.
	if !listFirst {
		p.opening(ev.Report)
	}
	for _, n := range ev.Nodes {
		p.gap()
		if !n.Reached() {
			p.line(bold.of(n.GetName()), spaces(gutter), red.of(enumWord(n.GetPresence())))
			continue
		}
		facts := slices.Concat([]string{strings.ToLower(strings.TrimPrefix(n.Host.GetState().String(), "NODE_STATE_"))}, n.Host.GetRoles())
		facts = append(facts, each.Map(n.GetContacts(), func(c *pb.Contact) string { return "control " + c.GetAddress() })...)
		if fingerprints := n.Host.GetTokenFingerprints(); len(fingerprints) > 0 {
			facts = append(facts, Tokens(fingerprints))
		}
		if !n.Host.GetRawSockets() {
			facts = append(facts, "no CAP_NET_RAW")
		}
		p.wrap(plain.of(strings.Join(facts, ", ")), bold.of(n.GetName()), spaces(gutter))
		p.table(gutter, interfaceRows(n.Host))
	}
	if listFirst {
		p.notes(ev.Report)
		p.verdict(ev.Report)
	} else {
		p.closing(ev.Report)
	}
	return p.String()
}

// interfaceRows lists the devices that have addresses, and the bonds.
func interfaceRows(host *topology.Host) [][]span {
	var rows [][]span
	for _, link := range host.GetLinks() {
		addresses := each.Where(host.Addresses, func(a topology.Address) bool { return a.Link == link && a.Global() })
		if len(addresses) == 0 && link.GetBond() == nil {
			continue
		}
		ink, facts := plain, []string{fmt.Sprintf("mtu %d", link.GetMtu())}
		switch stack := host.Stack(link); {
		case host.Reach(link) == topology.Internal:
			ink, facts = faint, []string{"internal " + link.GetDriver()}
		case link.GetBond() != nil:
			facts = append(facts, bondSettings(link))
		case link.GetVlan() != nil && len(stack.Links) > 1:
			facts = append(facts, fmt.Sprintf("VLAN %d on %s", link.GetVlan().GetId(), stack.Links[1].GetName()))
		case len(stack.Links) > 1:
			facts = append(facts, link.GetDriver()+" over "+stack.Links[1].GetName())
		}
		if !topology.Running(link) && ink == plain {
			ink = red
		}
		rows = append(rows, []span{ink.of(link.GetName()), ink.of(addressText(addresses, 0)),
			ink.of(strings.Join(append(facts, cableFacts(link)...), ", "))})
		for i := 1; i < len(addresses); i++ {
			rows = append(rows, []span{plain.of(""), ink.of(addressText(addresses, i)), plain.of("")})
		}
		if link.GetBond() != nil {
			rows = append(rows, each.Map(host.Members(link), func(slave *pb.Link) []span { return slaveRow(host.Stack(link), slave) })...)
		}
	}
	return rows
}

func addressText(addresses []topology.Address, i int) string {
	switch {
	case len(addresses) == 0:
		return "no address"
	case addresses[i].Has(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED):
		return addresses[i].String() + " dadfailed"
	case addresses[i].Has(pb.AddressFlag_ADDRESS_FLAG_TENTATIVE):
		return addresses[i].String() + " tentative"
	default:
		return addresses[i].String()
	}
}

func bondSettings(bond *pb.Link) string {
	settings := bond.GetBond()
	text := topology.ModeName(settings.GetMode())
	if settings.GetMode() == pb.BondMode_BOND_MODE_LACP || settings.GetMode() == pb.BondMode_BOND_MODE_BALANCE_XOR {
		text += " " + settings.GetHashPolicy()
	}
	return text
}

func cableFacts(link *pb.Link) (facts []string) {
	switch {
	case !link.GetUp():
		facts = append(facts, "down")
	case !link.GetCarrier():
		facts = append(facts, "no carrier")
	case link.GetSpeedMbps() > 0:
		facts = append(facts, fmt.Sprintf("%d Mbit/s", link.GetSpeedMbps()))
	}
	if end := link.GetSwitchPort(); end != nil {
		facts = append(facts, "cabled to "+end.GetSystem()+" "+end.GetPort())
	}
	return facts
}

func slaveRow(stack topology.Stack, slave *pb.Link) []span {
	role := red.of("slave, down")
	switch {
	case stack.Active(slave):
		role = plain.of("slave, active")
	case stack.Standby(slave):
		role = plain.of("slave, standby")
	}
	facts := cableFacts(slave)
	if lacp := slave.GetSlave().GetLacp(); lacp != nil {
		facts = append(facts, fmt.Sprintf("aggregator %d", lacp.GetAggregator()))
		if lacp.GetPartnerSystem() != "" {
			facts = append(facts, fmt.Sprintf("partner %s key %d", lacp.GetPartnerSystem(), lacp.GetPartnerKey()))
		}
		facts = append(facts, "LACP ("+topology.LACPState(lacp.GetActorState())+")")
		if lacp.GetActorChurned() || lacp.GetPartnerChurned() {
			facts = append(facts, "churned")
		}
	}
	return []span{plain.of("  " + slave.GetName()), role, plain.of(strings.Join(facts, ", "))}
}
