package pace

import (
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// How long a probe occupies an entry, with the kernel's default settings.
const (
	// A full neighbour table gives up only entries that have no timer running and have not changed for
	// 5 s (neigh_forced_gc). One is delayed for 5 s, and then reachable for up to 45 s.
	neighbourHold = 55 * time.Second
	// A datagram or an echo is tracked for 30 s. A handshake is for 10 s after its reset and for
	// 2 minutes if it gets no answer, which is no more on average while five in six get one.
	conntrackHold = 30 * time.Second
)

// load is what a sweep asks of one table of one node.
type load struct {
	node    *evidence.Node
	table   *pb.KernelTable
	room    int // the entries that the sweep may hold at a time
	hold    time.Duration
	out, in flow
}

// newLoad returns nil for a table that slowing down would not help.
func newLoad(node *evidence.Node, table *pb.KernelTable) *load {
	limit, entries := int(table.GetLimit()), int(table.GetEntries())
	switch table.GetKind() {
	case pb.KernelTableKind_KERNEL_TABLE_KIND_ARP, pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC:
		// Many entries are idle, or are the very peers, as after another run. So the host's own traffic
		// keeps what there is up to half of the table, and an eighth in any case.
		return &load{node: node, table: table, hold: neighbourHold, room: max(limit-min(max(entries, limit/8), limit/2), 2)}
	case pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK:
		// With no entry even for our own connection, the host tracks nothing. A full table is a fault
		// that the run is there to report.
		if entries > 0 && !evidence.NearlyFull(table) {
			return &load{node: node, table: table, hold: conntrackHold, room: max((limit-entries)/2, 2)}
		}
	}
	return nil
}

func (l *load) tracksConnections() bool {
	return l.table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK
}

// entries returns how many the probes between two addresses make. Routed peers share a gateway's.
func (l *load) entries(own, peer *evidence.Endpoint, ports int) int {
	switch {
	case l.tracksConnections():
		return ports
	case own.Addr().Is4() == (l.table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_ARP) && own.OnLinkWith(peer):
		return 1
	default:
		return 0
	}
}

// fits reports whether the table can hold the whole sweep at once.
func (l *load) fits(ev *evidence.Evidence) bool {
	if l.out.total+l.in.total <= l.room {
		return true
	}
	if l.tracksConnections() {
		return false
	}
	neighbours := 0 // One entry serves both directions.
	for _, own := range l.node.Endpoints {
		neighbours += each.Count(ev.Endpoints, func(peer *evidence.Endpoint) bool { return peer.Node != l.node && l.entries(own, peer, 0) > 0 })
	}
	return neighbours <= l.room
}

// shares divides the room between the directions: half each, unless one needs less.
func (l *load) shares() (out, in int) {
	return l.room - min(l.in.total, l.room/2), l.room - min(l.out.total, l.room-l.room/2)
}

// flow counts the entries that the probes of one direction make.
type flow struct {
	total, peak  int // in the sweep, and in its busiest turn
	turn, inTurn int
}

func (f *flow) add(turn, entries int) {
	if turn != f.turn {
		f.turn, f.inTurn = turn, 0
	}
	f.total, f.inTurn = f.total+entries, f.inTurn+entries
	f.peak = max(f.peak, f.inTurn)
}

// stride returns the least that keeps the flow within room, or more than longestStride if none does.
func (f *flow) stride(room int, hold time.Duration) time.Duration {
	switch {
	case f.total <= room:
		return 0
	case f.peak > room:
		return longestStride + 1
	default:
		return hold/time.Duration(room/f.peak) + 1
	}
}

// stagger returns the time over which the sources must start, to keep what they send within room.
func (f *flow) stagger(room int, hold time.Duration) time.Duration {
	if f.total <= room {
		return 0
	}
	return time.Duration(unevenness * float64(hold) * float64(f.total) / float64(room))
}
