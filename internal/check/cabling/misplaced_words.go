package cabling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// byPlug keeps one of the addresses on each cable.
func byPlug(strays []stray) []stray {
	groups := each.GroupBy(strays, func(s stray) evidence.Device { return plugOf(s.Endpoint) })
	return each.Map(groups, func(g each.Group[evidence.Device, stray]) stray { return g.Items[0] })
}

func describeStrays(c *check.Case, strays []stray) *finding.Finding {
	strays = byPlug(strays)
	first, plug := strays[0], plugOf(strays[0].Endpoint)
	f := &finding.Finding{Code: finding.CablingMismatch, Where: finding.On(plug)}
	own, right := plug.Link.GetName(), first.rightPlug.Link.GetName()
	switch {
	case len(strays) == 2 && first.rightPlug == plugOf(strays[1].Endpoint) && strays[1].rightPlug == plug:
		f.Message = fmt.Sprintf("%s and %s are on each other's segment", plug, right)
		f.Remedy = fmt.Sprintf("Swap the cables of %s and %s, or the VLANs of their switch ports. If the cables are right, the cards have swapped names.", own, right)
	case right != "":
		f.Message = fmt.Sprintf("%s is not on the segment of %s, and %s is", plug, first.Masked(), right)
		f.Remedy = fmt.Sprintf("Move the cable of %s to %s, or the address to %[1]s. If the cables are right, check the VLANs of their switch ports.", right, own)
	default:
		f.Message = fmt.Sprintf("%s is on another segment than the rest of %s", plug, first.Masked())
		f.Remedy = fmt.Sprintf("Cable it to the same segment as its peers, or correct the VLAN of %s.", say.SwitchPort(first.Cables()...))
	}
	f.Evidence = observations(c, strays)
	f.Ticket = ticket(c, f.Message, strays)
	return f
}

func describeTie(c *check.Case, strays []stray) *finding.Finding {
	first := strays[0]
	here := each.Map(each.Where(strays, func(s stray) bool { return s.Masked() == first.Masked() }), func(s stray) *evidence.Node { return s.Node })
	there := each.Map(first.peers, func(e *evidence.Endpoint) *evidence.Node { return e.Node })
	strays = each.AtMost(2, byPlug(strays))
	f := &finding.Finding{
		Code: finding.CablingMismatch, Where: finding.Place{Peers: say.Names(slices.Concat(here, there))},
		Message:  fmt.Sprintf("%s is on one segment at %s, and on another at %s", first.Masked(), say.Nodes(there), say.Nodes(here)),
		Evidence: append(observations(c, strays), "As many hosts are on either side, so which is wrong cannot be told."),
		Remedy:   "Compare their cables and the VLANs of their switch ports with the plan, or run again with one more host.",
	}
	f.Ticket = ticket(c, f.Message, strays)
	return f
}

func observations(c *check.Case, strays []stray) (lines []string) {
	for _, s := range strays {
		line := fmt.Sprintf("%s holds %s, and hears no broadcast of its peers in that subnet", s.Device(), s.Prefix)
		if s.rightPlug.Link != nil {
			line += "; " + s.rightPlug.Link.GetName() + " does"
		}
		if len(s.beside) > 0 {
			line += ". Its cable leads to " + words.List(each.Map(s.beside, evidence.Device.String))
		}
		lines = append(lines, line+".")
	}
	if s := strays[0]; slices.ContainsFunc(s.peers, func(peer *evidence.Endpoint) bool { return c.InTouch(evidence.Pair{From: peer, To: s.Endpoint}) }) {
		lines = append(lines, "Packets get through all the same, on the wrong network, since Linux answers ARP on any card for any of its addresses.")
	}
	return append(lines, say.CabledTo(cardsOf(strays)...))
}

// cardsOf returns the cards that are mixed up.
func cardsOf(strays []stray) (cards []evidence.Device) {
	for _, s := range strays {
		for _, plug := range []evidence.Device{plugOf(s.Endpoint), s.rightPlug} {
			if plug.Link != nil {
				cards = append(cards, cardsIn(plug)...)
			}
		}
	}
	return each.Unique(cards)
}

func cardsIn(plug evidence.Device) (cards []evidence.Device) {
	if !isAggregate(plug.Link) {
		return []evidence.Device{plug}
	}
	for _, member := range plug.Node.Host.Members(plug.Link) {
		cards = append(cards, evidence.Device{Node: plug.Node, Link: member})
	}
	return cards
}

func ticket(c *check.Case, message string, strays []stray) finding.Ticket {
	s, peer := strays[0], strays[0].peers[0]
	sentences := slices.Concat([]string{fmt.Sprintf("At %s: %s.", say.RunTime(c.Report), message)}, each.Map(cardsOf(strays), say.Cable), []string{
		fmt.Sprintf("%s should be in the VLAN of %s, as %s is, with %s and MAC %s.", s.Device(), s.Masked(), peer.Device(), peer.Addr(), peer.Link.GetMac()),
		"Please check the cables and VLANs of those ports.",
	})
	// The answer has the MAC of the card that is really on the peer's segment, if any is.
	shows := shell.Command{"arping", "-c", "3", "-I", peer.Link.GetName(), s.Addr().String()}
	if s.Addr().Is6() {
		shows = shell.Command{"ping", "-c", "3", "-I", peer.Link.GetName(), s.Addr().String()}
	}
	return finding.Ticket{Text: strings.Join(sentences, " "), Commands: []finding.Command{say.On(peer.Node, shows)}}
}
