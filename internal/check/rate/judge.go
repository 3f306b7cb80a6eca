package rate

import (
	"math"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

const (
	// farLess is the share of its peers' rate under which a link is slow. It is under a half, so that
	// one card is not slow beside a bond that spreads a connection over two.
	farLess = 0.45
	// payloadShare is how much of a card's speed is left for TCP's payload in frames of 1,500 bytes.
	payloadShare = 0.94
	// convincingSamples is how many transfers must show a link to be slow. One must have had the network to itself.
	convincingSamples = 2
)

// compare sets what each lane is held against: the most of its network's median, the median of the
// cards with its speed, and its fastest sibling. No card is asked for more than it is built for.
func (s *survey) compare() {
	type class struct {
		inbound bool
		speed   uint32
	}
	for _, n := range s.networks {
		lanes, rates := each.Where(n.lanes(), (*lane).measured), map[class][]float64{}
		for _, l := range lanes {
			n.fastest = max(n.fastest, l.carried())
			for _, speed := range each.Unique([]uint32{0, l.Link.GetSpeedMbps()}) {
				c := class{l.side.Inbound, speed}
				rates[c] = append(rates[c], l.carried())
			}
		}
		medians := map[class]float64{}
		for c, all := range rates {
			slices.Sort(all)
			medians[c] = all[len(all)/2] // the greater of two, since a fault only slows
		}
		for _, l := range lanes {
			l.expected = max(medians[class{l.side.Inbound, 0}], medians[class{l.side.Inbound, l.Link.GetSpeedMbps()}])
			for _, sibling := range l.siblings() {
				l.expected = max(l.expected, sibling.carried())
			}
			l.expected = min(l.expected, builtFor(l.Link))
		}
	}
}

func (l *lane) siblings() []*lane {
	return each.Where(l.side.lanes, func(other *lane) bool {
		return other != l && other.measured() && l.Link.GetMaster() != 0 && other.Link.GetMaster() == l.Link.GetMaster()
	})
}

// builtFor returns the payload of a card that runs at the highest speed that it supports, and otherwise infinity.
func builtFor(link *pb.Link) float64 {
	if speed := link.GetSpeedMbps(); speed > 0 && speed == link.GetTopSpeedMbps() {
		return float64(speed) * 1e6 * payloadShare
	}
	return math.Inf(1)
}

// low reports whether no transfer has shown the lane to keep up.
func (l *lane) low() bool { return l.measured() && l.carried() < farLess*l.expected }

// lags reports whether some lane of the network carries far more, though most may not.
func (l *lane) lags() bool {
	return l.measured() && l.carried() < farLess*min(l.side.network.fastest, builtFor(l.Link))
}

// outruns reports whether the lane is proved to carry far more than another.
func (l *lane) outruns(other *lane) bool { return farLess*l.carried() > other.carried() }

// limited returns the samples in which the way between the hosts, and nothing on them, kept the rate low.
func (l *lane) limited() []sample {
	return each.Where(l.samples, func(s sample) bool { return s.atMost() < farLess*l.expected })
}

// blaming returns those of them in which the other end is known not to be the cause.
func (l *lane) blaming() []sample {
	return each.Where(l.limited(), func(s sample) bool { return s.peer.outruns(l) })
}

func convince(samples []sample) bool {
	return len(samples) >= convincingSamples && slices.ContainsFunc(samples, sample.GetAlone)
}

// slow reports whether the lane is shown to be at fault.
func (l *lane) slow() bool { return l.low() && convince(l.blaming()) }

// slowWith returns the lane with which this one shares a slow way, if no transfer tells the two apart.
func (l *lane) slowWith() *lane {
	if !l.low() || l.slow() {
		return nil
	}
	for _, way := range each.GroupBy(l.limited(), func(s sample) *lane { return s.peer }) {
		if convince(way.Items) && way.Key.low() && !way.Key.slow() {
			return way.Key
		}
	}
	return nil
}

// heldBackByPeers reports whether every peer that the lane was tried with is slow, or has a slower card.
func (l *lane) heldBackByPeers() bool {
	return !slices.ContainsFunc(l.samples, func(s sample) bool {
		return !s.peer.slow() && (builtFor(s.peer.Link) >= l.expected || s.peer.outruns(l))
	})
}

// doubt says why a lane with a low rate can be neither passed nor blamed, as a clause, or returns "".
func (l *lane) doubt() string {
	if !l.low() || l.slow() || l.slowWith() != nil {
		return ""
	}
	if l.heldBackByPeers() {
		return "its peers are slower than it may be"
	}
	for _, s := range slices.Backward(l.samples) {
		if s.limit() != "" {
			return s.limit()
		}
	}
	return "too few transfers with a fast peer were made"
}
