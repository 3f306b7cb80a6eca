package cabling

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// mostNamedCards keeps the line short. More than that are no clue to one port.
const mostNamedCards = 4

// onSwitches is the causes that somebody may have to look for on a switch.
var onSwitches = []finding.Code{
	finding.AddressDuplicate, finding.MACDuplicate, finding.LinkDown, finding.LinkLoss, finding.BondSlaveDown, finding.BondSlaveLoss,
	finding.LACPNoPartner, finding.LACPSplit, finding.BondSlaveUnverified, finding.BondConfig, finding.MTUBlackhole, finding.MTUMismatch,
	finding.ChecksumError, finding.NetworkBlock, finding.Partition, finding.FlowLoss, finding.PacketLoss, finding.Latency, finding.Unexplained,
}

// switchPorts names the far end of the cables that a finding concerns, unless it does so itself.
func switchPorts(c *check.Case) (found []*finding.Finding) {
	for _, f := range c.Entries() {
		if f.Joins != nil || !slices.Contains(onSwitches, f.Code) {
			continue
		}
		said := strings.Join(append([]string{f.Message, f.Remedy}, f.Evidence...), " ")
		cards := each.Where(cardsConcerned(c, f), func(card evidence.Device) bool {
			return card.Link.GetSwitchPort() != nil && !strings.Contains(said, say.FarEnd(card.Link))
		})
		if 0 < len(cards) && len(cards) <= mostNamedCards {
			found = append(found, &finding.Finding{Joins: f, Evidence: []string{say.CabledTo(cards...)}})
		}
	}
	return found
}

func cardsConcerned(c *check.Case, f *finding.Finding) (cards []evidence.Device) {
	for _, n := range c.Nodes {
		if n.GetName() == f.Where.Node && n.Host.Link(f.Where.Interface) != nil {
			return cardsIn(evidence.Device{Node: n, Link: n.Host.Stack(n.Host.Link(f.Where.Interface)).Bottom()})
		}
	}
	for _, way := range each.Distinct(f.Claims, (*evidence.Probe).Pair) {
		for _, e := range []*evidence.Endpoint{way.From, way.To} {
			if f.Where.Node == "" || f.Where.Node == e.Node.GetName() {
				for _, cable := range e.Cables() {
					cards = append(cards, evidence.Device{Node: e.Node, Link: cable})
				}
			}
		}
	}
	return each.Unique(cards)
}
