package pace

import (
	"slices"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// ARPWindow is the second in which a switch counts frames, with a margin.
	ARPWindow = 1050 * time.Millisecond
	// RetriesLast is how long after its first question the kernel asks for the last time.
	RetriesLast = 2 * time.Second
	// staleDelay is how long after it has used an old entry the kernel asks.
	staleDelay = 5 * time.Second
	// convincingSilences is how many neighbours an address must have failed to meet for the rest to be spared.
	convincingSilences = 4
)

// booking is frames a second that a port may have to send at any time between two moments.
type booking struct {
	frames   int
	delay    time.Duration // from the packet that causes them
	from, to time.Time
}

func (b *booking) countsAt(t time.Time) bool {
	return t.After(b.from.Add(-ARPWindow)) && t.Before(b.to.Add(ARPWindow))
}

// Wave is packets that are ordered together, and that every port has room for.
type Wave struct {
	*Neighbors
	begun     time.Time
	ways      map[evidence.Pair]bool // on which the kernel asks
	questions []*booking
	silent    map[*evidence.Endpoint]bool
}

// NewWave begins a wave. The last must have ended.
func (n *Neighbors) NewWave(now time.Time) *Wave {
	for port, bookings := range n.booked {
		n.booked[port] = slices.DeleteFunc(bookings, func(b *booking) bool { return !now.Before(b.to.Add(ARPWindow)) })
	}
	return &Wave{Neighbors: n, begun: now, ways: map[evidence.Pair]bool{}, silent: map[*evidence.Endpoint]bool{}}
}

// Pick books what it can of some pairs, and says for each whether its packets may go in this wave.
//
// Two hosts that ask for each other at once spend twice the frames, while the second way is free
// after the first. So second ways get only the room that is left.
func (w *Wave) Pick(pairs []evidence.Pair) []bool {
	picked := make([]bool, len(pairs))
	for i, pair := range pairs {
		picked[i] = (w.ways[pair] || !w.ways[pair.Reverse()]) && w.admit(pair)
	}
	for i, pair := range pairs {
		picked[i] = picked[i] || w.admit(pair)
	}
	return picked
}

func (w *Wave) admit(pair evidence.Pair) bool {
	var ways []evidence.Pair
	if w.costOf(pair) != free {
		ways = append(ways, pair)
	}
	if back := pair.Reverse(); w.costOf(back) != free && w.costOf(pair) < missing { // A question teaches the way back.
		ways = append(ways, back)
	}
	// The kernel asks once a second however many packets wait, so a way that is being asked for costs no more.
	fresh := each.Where(ways, func(way evidence.Pair) bool { return !w.ways[way] && !w.stillAsking(way) })
	for _, way := range fresh {
		alike := each.Count(fresh, func(other evidence.Pair) bool { return w.delayOf(other) == w.delayOf(way) })
		if !w.fits(alike, w.delayOf(way), way.From, way.To) {
			return false
		}
	}
	for _, way := range fresh {
		w.asked[way] = w.book(1, w.delayOf(way), way.From, way.To)
	}
	for _, way := range ways {
		w.ways[way] = true
	}
	return true
}

func (w *Wave) stillAsking(way evidence.Pair) bool {
	return w.costOf(way) == unanswered && w.asked[way] != nil && w.asked[way].countsAt(w.begun)
}

func (w *Wave) delayOf(way evidence.Pair) time.Duration {
	if w.costOf(way) == stale {
		return staleDelay
	}
	return 0
}

// Question books the frames of an agent's own question at its asker, and at whoever may answer.
func (w *Wave) Question(frames int, ends ...*evidence.Endpoint) bool {
	if !w.fits(frames, 0, ends...) {
		return false
	}
	w.questions = append(w.questions, w.book(frames, 0, ends...))
	return true
}

func (w *Wave) fits(frames int, delay time.Duration, ends ...*evidence.Endpoint) bool {
	for _, e := range ends {
		sum := frames
		for _, b := range w.booked[portOf(e)] {
			if b.countsAt(w.begun.Add(delay)) {
				sum += b.frames
			}
		}
		if sum > w.share {
			return false
		}
	}
	return true
}

func (w *Wave) book(frames int, delay time.Duration, ends ...*evidence.Endpoint) *booking {
	b := &booking{frames: frames, delay: delay, from: w.begun.Add(delay), to: w.begun.Add(delay)}
	for _, e := range ends {
		w.booked[portOf(e)] = append(w.booked[portOf(e)], b)
	}
	return b
}

// Askers returns the nodes whose tables the wave changes. Learn should be told of each before End.
func (w *Wave) Askers() map[*evidence.Node]bool {
	nodes := map[*evidence.Node]bool{}
	for way := range w.ways {
		nodes[way.From.Node], nodes[way.To.Node] = true, true
	}
	return nodes
}

// End notes that all of the wave's packets have gone by now.
func (w *Wave) End(now time.Time) {
	for _, b := range w.questions {
		b.to = now
	}
	for way := range w.ways {
		b := w.asked[way]
		if b.to = now.Add(b.delay); w.costOf(way) == unanswered {
			b.to = b.to.Add(RetriesLast)
		}
	}
}

// NextRoom returns when a port next has more room than now.
func (n *Neighbors) NextRoom(now time.Time) time.Time {
	next := now.Add(ARPWindow)
	for _, bookings := range n.booked {
		for _, b := range bookings {
			if over := b.to.Add(ARPWindow); over.After(now) && over.Before(next) {
				next = over
			}
		}
	}
	return next
}

// Hopeless reports whether a pair is not worth the wait, since one end has failed to meet several
// neighbours already. Unless the run is hurried, that end must have met none, and they others.
// The way back of a pair that has been tried is always worth it: it tells in which direction a link is dead.
func (w *Wave) Hopeless(pair evidence.Pair, hurried bool) bool {
	return !w.tried(pair) && (w.isSilent(pair.From, hurried) || w.isSilent(pair.To, hurried))
}

func (n *Neighbors) tried(pair evidence.Pair) bool {
	return n.asked[pair] != nil || n.asked[pair.Reverse()] != nil
}

func (w *Wave) isSilent(e *evidence.Endpoint, hurried bool) bool {
	silent, known := w.silent[e]
	if !known {
		inVain := each.Count(w.peers[e.Position], func(peer *evidence.Endpoint) bool {
			pair := evidence.Pair{From: e, To: peer}
			return w.tried(pair) && w.Unanswered(pair) && (hurried || w.hasMet(peer))
		})
		silent = inVain >= convincingSilences && (hurried || !w.hasMet(e))
		w.silent[e] = silent
	}
	return silent
}

// hasMet reports whether an address and any of its neighbours know each other.
func (n *Neighbors) hasMet(e *evidence.Endpoint) bool {
	return slices.ContainsFunc(n.peers[e.Position], func(peer *evidence.Endpoint) bool {
		way := evidence.Pair{From: e, To: peer}
		return n.costOf(way) < missing && n.costOf(way.Reverse()) < missing
	})
}
