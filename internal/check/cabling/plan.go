package cabling

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// beaconsPerSubnet is how many hosts of a subnet broadcast in a round.
const beaconsPerSubnet = 4

func plan(p *check.Planner) func() {
	return func() {
		switch p.Round.Number {
		case 1:
			for _, members := range subnetsOf(p.Evidence) {
				if slices.ContainsFunc(members.Items, hasOtherPlug) {
					broadcast(p, each.AtMost(beaconsPerSubnet, members.Items))
				}
			}
		case 2:
			broadcastFromStrays(p)
		}
	}
}

func broadcast(p *check.Planner, from []*evidence.Endpoint) {
	p.Round.Beacons = each.Unique(slices.Concat(p.Round.Beacons, from))
}

// hasOtherPlug reports whether the address's host has a cable that its own could be mixed up with.
func hasOtherPlug(e *evidence.Endpoint) bool {
	return slices.ContainsFunc(e.Node.Host.GetLinks(), func(link *pb.Link) bool {
		return e.Node.Host.IsCabled(link) && topology.Running(link) && plugWith(e.Node, link) != plugOf(e)
	})
}

// broadcastFromStrays finds out where the cables lead that heard nothing of their subnet, while other
// cables of the same host did or its paths failed. Some peers broadcast too, since only a host with an order reports.
func broadcastFromStrays(p *check.Planner) {
	s, doubted := newSegments(p.Evidence), map[*evidence.Endpoint]bool{}
	for doubt := range p.Doubts() {
		doubted[doubt.Source], doubted[doubt.Destination] = true, true
	}
	for _, subnet := range s.subnets(p.Evidence) {
		home := subnet.groups[0]
		var strays []*evidence.Endpoint
		for _, group := range subnet.groups[1:] {
			e := group.Items[0]
			_, heardElsewhere := s.otherPlugOn(e, home.Key)
			if unplaced := !slices.Contains(s.plugs[e.Node], plugOf(e)); unplaced && (heardElsewhere || doubted[e]) {
				strays = append(strays, e)
			}
		}
		if peers := each.Where(home.Items, hasOtherPlug); len(strays) > 0 && len(peers) > 0 && len(home.Items) > 1 {
			broadcast(p, slices.Concat(each.AtMost(beaconsPerSubnet, strays), each.AtMost(beaconsPerSubnet, peers)))
		}
	}
}
