package rate

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// cardsUnder returns the running network cards under some addresses, each once.
func cardsUnder(addresses []*evidence.Endpoint) (cards []evidence.Device) {
	for _, e := range addresses {
		for _, cable := range slices.Concat(e.Cables(), cablesInUse(e)) {
			if cable.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE && topology.Running(cable) {
				cards = append(cards, evidence.Device{Node: e.Node, Link: cable})
			}
		}
	}
	return each.Unique(cards)
}

// slowNegotiations warns of cards that could keep up with their peers, and have agreed on less.
func slowNegotiations(c *check.Case) (found []*finding.Finding) {
	warned := map[evidence.Device]bool{}
	for _, network := range each.GroupBy(c.Endpoints, func(e *evidence.Endpoint) string { return e.Network }) {
		cards := each.Where(cardsUnder(network.Items), func(card evidence.Device) bool { return card.Link.GetSpeedMbps() > 0 })
		if len(cards) < 2 {
			continue
		}
		speeds := slices.Sorted(slices.Values(each.Map(cards, func(card evidence.Device) uint32 { return card.Link.GetSpeedMbps() })))
		usual := speeds[len(speeds)/2]
		anyFull := slices.ContainsFunc(cards, func(card evidence.Device) bool { return !card.Link.GetHalfDuplex() })
		for _, card := range cards {
			if f := slowNegotiation(c, card, usual, anyFull); f != nil && !warned[card] {
				found, warned[card] = append(found, f), true
			}
		}
	}
	return found
}

func slowNegotiation(c *check.Case, card evidence.Device, usual uint32, othersFull bool) *finding.Finding {
	f := &finding.Finding{
		Code: finding.LinkSlow, Where: finding.On(card), Harmless: true, Evidence: []string{describeSpeed(card.Link)},
		Remedy: "Check the cable, the transceivers, and the speed and autonegotiation of " + say.SwitchPort(card.Link) + ".",
	}
	switch speed := card.Link.GetSpeedMbps(); {
	case c.Found(card, finding.LinkSlow) != nil: // That gives its speed too.
		return nil
	case card.Link.GetHalfDuplex() && othersFull:
		f.Message = fmt.Sprintf("%s runs at half duplex, and its peers at full", about(card))
	case speed < usual && speed < card.Link.GetTopSpeedMbps() && !hasFasterSibling(card):
		f.Message = fmt.Sprintf("%s runs at %s, and its peers at %s", about(card), megabits(speed), megabits(usual))
	default:
		return nil
	}
	f.Ticket = cardTicket(c, f.Message, card, shell.Command{"ethtool"}.Operands(card.Link.GetName()))
	return f
}

// hasFasterSibling reports whether the bond's own warning of unequal speeds names the slave.
func hasFasterSibling(card evidence.Device) bool {
	host := card.Node.Host
	return card.Link.GetSlave() != nil && slices.ContainsFunc(host.Members(host.LinkAt(card.Link.GetMaster())), func(sibling *pb.Link) bool {
		return sibling.GetSpeedMbps() > card.Link.GetSpeedMbps()
	})
}

func megabits(mbps uint32) string { return say.Bits(float64(mbps) * 1e6) }

// describeSpeed returns "" if the driver reports none.
func describeSpeed(link *pb.Link) string {
	if link.GetSpeedMbps() == 0 || link.GetKind() != pb.LinkKind_LINK_KIND_HARDWARE {
		return ""
	}
	text := link.GetName() + " has negotiated " + megabits(link.GetSpeedMbps())
	if link.GetHalfDuplex() {
		text += " at half duplex"
	}
	if link.GetTopSpeedMbps() > link.GetSpeedMbps() {
		text += ", and supports " + megabits(link.GetTopSpeedMbps())
	}
	return text + "."
}

// risingErrors warns of cards that counted damaged frames during the run. Where a finding already
// blames the card, they are its evidence.
func risingErrors(c *check.Case) (found []*finding.Finding) {
	counting := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return len(e.Node.GetLinkErrors()) > 0 })
	for _, card := range cardsUnder(counting) {
		rise := describeRise(card)
		if rise == "" {
			continue
		}
		message := fmt.Sprintf("%s counted %s during the run", about(card), rise)
		if blamed := c.Found(card, finding.LinkSlow, finding.LinkLoss, finding.PacketLoss, finding.BondSlaveLoss); blamed != nil {
			found = append(found, &finding.Finding{Joins: blamed, Evidence: []string{message + "."}})
			continue
		}
		before := card.Link.GetErrors()
		found = append(found, &finding.Finding{
			Code: finding.LinkErrors, Where: finding.On(card), Harmless: true, Message: message,
			Evidence: []string{fmt.Sprintf("Before the run it had counted %s.", cmp.Or(describeErrors(before.GetCrc(), before.GetCarrier()), "none"))},
			Remedy:   "Clean or change the cable and the transceivers, and check " + say.SwitchPort(card.Link) + ".",
			Ticket:   cardTicket(c, message, card, shell.Command{"ip", "-s", "-s", "link", "show", "dev", card.Link.GetName()}),
		})
	}
	return found
}

func describeRise(card evidence.Device) string {
	before := card.Link.GetErrors()
	for _, after := range card.Node.GetLinkErrors() {
		if after.GetInterface() == card.Link.GetName() { // A counter that has fallen was reset.
			return describeErrors(after.GetCrc()-min(before.GetCrc(), after.GetCrc()), after.GetCarrier()-min(before.GetCarrier(), after.GetCarrier()))
		}
	}
	return ""
}

func describeErrors(crc, carrier uint64) string {
	var parts []string
	if crc > 0 {
		parts = append(parts, words.Count(int(crc), "CRC error"))
	}
	if carrier > 0 {
		parts = append(parts, words.Count(int(carrier), "carrier error"))
	}
	return words.List(parts)
}

func cardTicket(c *check.Case, message string, card evidence.Device, shows shell.Command) finding.Ticket {
	return finding.Ticket{
		Text:     fmt.Sprintf("At %s: %s. %s Please check the port's settings and counters, and its cable.", say.RunTime(c.Report), message, say.Cable(card)),
		Commands: []finding.Command{say.On(card.Node, shows)},
	}
}
