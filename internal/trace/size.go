package trace

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// bottomRung is padded, but small enough for any link. If it vanishes too, size is not the cause.
	bottomRung = 128
	// rungs is the sizes tried in one round: three rounds find an MTU of up to 2,300 to the byte.
	rungs = 12
	// laddersPerSide bounds the flows of an address on which the exact size is sought.
	laddersPerSide = 3
	// largestProbe keeps loopback-like MTUs within what an IP header can state.
	largestProbe = 65000
)

// paddable leaves out VRRP, which has no large packets.
func (p *Planner) paddable(path evidence.Path) bool {
	return path.Witnessed() && path.Port != port.VRRP && !path.MustBeEmpty() && p.ev.Works(path)
}

// fullSize is the largest packet that the source would send. A neighbour with a smaller MTU gets
// it all the same, since nothing on a segment can object.
func fullSize(path evidence.Path) int {
	if path.Source.OnLinkWith(path.Destination) {
		return min(int(path.Source.Link.GetMtu()), largestProbe)
	}
	return commonSize(path)
}

func commonSize(path evidence.Path) int {
	return int(min(path.Source.Link.GetMtu(), path.Destination.Link.GetMtu(), largestProbe))
}

func (p *Planner) addFullSize(path evidence.Path) {
	p.addPadded(evidence.Flow{Path: path}, fullSize(path))
}

func (p *Planner) addPadded(flow evidence.Flow, size int) {
	p.add(Order{Flow: flow, Purpose: pb.Purpose_PURPOSE_SIZE, Method: pb.Method_METHOD_PACKET, Size: size})
}

// climbLadders narrows down the size above which a flow's packets vanish.
func (p *Planner) climbLadders() {
	p.sizeLatecomers()
	ladders := p.ev.Ladders()
	// Ladders under way come first, then those on a known slave.
	slices.SortStableFunc(ladders, func(a, b evidence.Ladder) int {
		return cmp.Or(min(len(b.Probes), 2)-min(len(a.Probes), 2), len(b.PinnedTo)-len(a.PinnedTo))
	})
	sample, pinned := newQuota(laddersPerSide), newQuota(laddersPerSide)
	for _, ladder := range ladders {
		if ladder.PinnedTo == "" && !sample.admits(ladder.Path) || ladder.PinnedTo != "" && !pinned.admits(ladder.Path) {
			continue
		}
		for _, size := range nextRungs(ladder) {
			if ladder.PinnedTo == "" {
				p.addPadded(ladder.Flow, size)
				continue
			}
			order := Order{Flow: ladder.Flow, Purpose: pb.Purpose_PURPOSE_SIZE, Size: size, AimedAt: ladder.AimedAt}
			p.addFrame(order, ladder.Source.Node.Host.Link(ladder.PinnedTo))
		}
	}
}

func nextRungs(ladder evidence.Ladder) []int {
	carried, vanished, losses := ladder.Bounds()
	switch {
	case losses == 0: // The loss was chance.
		return nil
	case carried == 0 && vanished <= bottomRung: // The flow is dead at any size.
		return nil
	case carried+1 == vanished:
		return slices.Repeat([]int{vanished}, max(evidence.ConvincingLosses-losses, 0))
	}
	sizes := []int{vanished}
	low := max(carried, bottomRung)
	for rung := rungs; rung > 0; rung-- {
		sizes = append(sizes, low+(vanished-low)*rung/(rungs+1))
	}
	if carried == 0 {
		sizes = append(sizes, bottomRung)
	}
	return each.Where(slices.Compact(sizes), func(size int) bool { return size > carried })
}

// sizeLatecomers sends full-size probes where the first round could not: at the MTU that a router
// has since reported, and on paths that work although the sweep doubted them.
func (p *Planner) sizeLatecomers() {
	sized := map[evidence.Pair]bool{}
	for _, probe := range p.ev.Probes {
		sized[probe.Pair()] = sized[probe.Pair()] || probe.Padded()
		mtu := probe.ReportedMTU()
		if bottomRung < mtu && mtu < probe.Size() && !probe.Framed() && p.first(step{name: "reported MTU", path: probe.Path, size: mtu}) {
			p.addPadded(evidence.Flow{Path: probe.Path}, mtu)
		}
	}
	sample := newQuota(mostPeers)
	for _, doubt := range p.ev.Doubts {
		if !sized[doubt.Pair()] && p.round.Number == 2 && p.paddable(doubt.Path) && sample.admits(doubt.Path) {
			sized[doubt.Pair()] = true
			p.addFullSize(doubt.Path)
			p.addFullSize(doubt.Path)
		}
	}
}
