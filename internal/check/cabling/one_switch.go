package cabling

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// switchID takes both parts: two switches may have the factory's name, and a pair may share a chassis ID.
type switchID struct{ name, chassis string }

// wiring is a bond or team of which LLDP has told where every member leads.
type wiring struct {
	evidence.Device
	switches []switchID
}

func (w wiring) redundant() bool { return len(w.switches) > 1 }

func wiringsOf(addresses []*evidence.Endpoint) (all []wiring) {
	for _, plug := range each.Distinct(addresses, plugOf) {
		members := plug.Node.Host.Members(plug.Link)
		unheard := func(member *pb.Link) bool { return member.GetSwitchPort() == nil }
		if isAggregate(plug.Link) && len(members) > 1 && !slices.ContainsFunc(members, unheard) {
			all = append(all, wiring{plug, each.Distinct(members, func(member *pb.Link) switchID {
				return switchID{member.GetSwitchPort().GetSystem(), member.GetSwitchPort().GetChassis()}
			})})
		}
	}
	return all
}

// bondsOnOneSwitch holds a bond against the others on its switch, since another rack may be built
// otherwise. A stack has one name, and so looks like one switch to all of them.
func bondsOnOneSwitch(c *check.Case) (found []*finding.Finding) {
	warned := map[evidence.Device]bool{}
	for _, network := range each.GroupBy(c.Endpoints, func(e *evidence.Endpoint) string { return e.Network }) {
		all := wiringsOf(network.Items)
		if !slices.ContainsFunc(all, wiring.redundant) {
			continue
		}
		for _, w := range each.Where(all, func(w wiring) bool { return !w.redundant() && !warned[w.Device] }) {
			others := each.Where(all, func(other wiring) bool { return other.Node != w.Node })
			if near := each.Where(others, func(other wiring) bool { return slices.Contains(other.switches, w.switches[0]) }); len(near) > 0 {
				others = near
			}
			if redundant := each.Where(others, wiring.redundant); len(redundant) > 0 && 2*len(redundant) >= len(others) {
				found, warned[w.Device] = append(found, onOneSwitch(c, w, redundant)), true
			}
		}
	}
	return found
}

func onOneSwitch(c *check.Case, w wiring, redundant []wiring) *finding.Finding {
	cards, example := cardsIn(w.Device), redundant[0]
	message := fmt.Sprintf("%s has all its slaves on one switch, %s, where its peers use two", w.Device, w.switches[0].name)
	peer := fmt.Sprintf("%s is on %s.", example.Device, words.List(each.Map(example.switches, func(id switchID) string { return id.name })))
	return &finding.Finding{
		Code: finding.CablingMismatch, Where: finding.On(w.Device), Harmless: true, Message: message,
		Evidence: []string{say.CabledTo(cards...), peer},
		Remedy:   "Move one cable to the other switch. Until then, the host is cut off whenever this one fails or restarts.",
		Ticket: finding.Ticket{
			Text: fmt.Sprintf("At %s: %s. %s %s Please move one cable to the other switch.",
				say.RunTime(c.Report), message, strings.Join(each.Map(cards, say.Cable), " "), peer),
			Commands: each.Map(cards, func(card evidence.Device) finding.Command {
				return say.On(card.Node, shell.Command{"tcpdump", "-v", "-c", "1", "-i", card.Link.GetName(), "ether proto 0x88cc"})
			}),
		},
	}
}
