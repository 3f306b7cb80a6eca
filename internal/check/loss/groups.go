package loss

import (
	"math"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// groups is the interfaces on the two sides of one link between switches. No subnet shows such a
// link, so the sides are inferred from who loses packets to whom.
type groups struct {
	devices []evidence.Device
	far     map[evidence.Device]bool // It has every one of devices.
}

func (g *groups) divides(a, b evidence.Device) bool {
	sideA, knownA := g.far[a]
	sideB, knownB := g.far[b]
	return knownA && knownB && sideA != sideB
}

func (g *groups) nodes(far bool) (nodes []*evidence.Node) {
	for _, device := range g.devices {
		if g.far[device] == far {
			nodes = append(nodes, device.Node)
		}
	}
	return nodes
}

// tie is the loss between an interface and one of its peers, in either direction.
type tie struct {
	peer evidence.Device
	loss stats.Rate
}

// bestGroups begins with the interface that has lost most on one side, and those that it lost to on
// the other. It moves one at a time for as long as that accounts better for the losses.
func bestGroups(legs []evidence.Leg) (best *groups, gain float64) {
	ties, devices := tiesAmong(legs)
	lossOf := func(device evidence.Device) (lost int) {
		for _, t := range ties[device] {
			lost += t.loss.Hits
		}
		return lost
	}
	g := &groups{devices: devices, far: map[evidence.Device]bool{}}
	for _, device := range devices {
		g.far[device] = false
	}
	var across stats.Rate
	for _, t := range ties[slices.MaxFunc(devices, func(a, b evidence.Device) int { return lossOf(a) - lossOf(b) })] {
		if t.loss.Hits > 0 && !g.far[t.peer] {
			across = g.after(t.peer, ties[t.peer], across)
			g.far[t.peer] = true
		}
	}
	for moved := true; moved; {
		moved = false
		for _, device := range devices {
			if next := g.after(device, ties[device], across); gainOf(next) > gainOf(across)+1e-9 {
				across, g.far[device], moved = next, !g.far[device], true
			}
		}
	}
	// One interface alone is a host's link. Each that is placed costs a bit, since any could have been moved.
	if min(len(g.nodes(false)), len(g.nodes(true))) < 2 {
		return nil, 0
	}
	return g, gainOf(across) - math.Ln2*float64(len(devices))
}

// after returns the loss across the divide once an interface has changed sides.
func (g *groups) after(device evidence.Device, ties []tie, across stats.Rate) stats.Rate {
	for _, t := range ties {
		sign := 1
		if g.divides(device, t.peer) {
			sign = -1
		}
		across.Hits += sign * t.loss.Hits
		across.Trials += sign * t.loss.Trials
	}
	return across
}

// tiesAmong leaves out the networks that have lost nothing.
func tiesAmong(legs []evidence.Leg) (ties map[evidence.Device][]tie, devices []evidence.Device) {
	lossy := each.Set(each.Map(each.Where(legs, evidence.Leg.IsLost), func(l evidence.Leg) string { return l.From.Network }))
	legs = each.Where(legs, func(l evidence.Leg) bool { return lossy[l.From.Network] })
	ties = map[evidence.Device][]tie{}
	for _, way := range each.GroupBy(legs, func(l evidence.Leg) [2]evidence.Device { return [2]evidence.Device{l.From.Device(), l.To.Device()} }) {
		from, to, loss := way.Key[0], way.Key[1], stats.Of(way.Items, evidence.Leg.IsLost)
		ties[from], ties[to] = append(ties[from], tie{to, loss}), append(ties[to], tie{from, loss})
		devices = append(devices, from, to)
	}
	return ties, each.Unique(devices)
}
