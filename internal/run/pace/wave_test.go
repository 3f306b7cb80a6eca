package pace_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/pace"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// segment plays the kernels of hosts on one link, and notes when each sends a frame.
type segment struct {
	ev      *evidence.Evidence
	mute    *evidence.Endpoint // nothing that it sends arrives
	known   map[evidence.Pair]bool
	lastTry map[evidence.Pair]time.Time // of the three that a failed question takes
	frames  map[*evidence.Endpoint][]time.Time
}

func (s *segment) send(way evidence.Pair, now time.Time) {
	switch {
	case s.known[way] || s.lastTry[way].Add(time.Second).After(now):
	case way.From == s.mute || way.To == s.mute:
		for i := range 3 {
			s.lastTry[way] = now.Add(time.Duration(i) * time.Second)
			s.frames[way.From], s.frames[way.To] = append(s.frames[way.From], s.lastTry[way]), append(s.frames[way.To], s.lastTry[way])
		}
	default:
		s.frames[way.From], s.frames[way.To] = append(s.frames[way.From], now), append(s.frames[way.To], now)
		s.known[way], s.known[way.Reverse()] = true, true
	}
}

func (s *segment) tell(neighbors *pace.Neighbors) {
	for _, own := range s.ev.Endpoints {
		costs := new(pb.NeighborCosts)
		for i, peer := range slices.Delete(slices.Clone(s.ev.Endpoints), int(own.Position), int(own.Position)+1) {
			if way := (evidence.Pair{From: own, To: peer}); !s.lastTry[way].IsZero() {
				costs.Unanswered = append(costs.Unanswered, uint32(i))
			} else if !s.known[way] {
				costs.Missing = append(costs.Missing, uint32(i))
			}
		}
		neighbors.Learn(own.Node, costs)
	}
}

func TestWavesKeepEveryPortToItsShareAndLeaveOutNoSoundPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, rate := rapid.IntRange(2, 20).Draw(t, "hosts"), rapid.Uint32Range(pace.LeastARPRate, 20).Draw(t, "rate")
		ev, err := evidence.Load(fixture.Report(fixture.Flat(hosts), "6443"))
		if err != nil {
			t.Fatal(err)
		}
		s := &segment{ev, nil, map[evidence.Pair]bool{}, map[evidence.Pair]time.Time{}, map[*evidence.Endpoint][]time.Time{}}
		if rapid.Bool().Draw(t, "one is mute") {
			s.mute = rapid.SampledFrom(ev.Endpoints).Draw(t, "mute")
		}
		var waiting []evidence.Pair
		for pair := range ev.Pairs() {
			waiting = append(waiting, pair)
			s.known[pair] = pair.From != s.mute && pair.To != s.mute && rapid.IntRange(0, 3).Draw(t, "warmth") == 0
		}

		neighbors, start := pace.NewNeighbors(ev, rate), time.Unix(1e9, 0)
		s.tell(neighbors)
		for now := start; len(waiting) > 0; now = neighbors.NextRoom(now) {
			wave, due := neighbors.NewWave(now), waiting
			waiting = nil
			for i, picked := range wave.Pick(due) {
				switch pair := due[i]; {
				case picked:
					s.send(pair, now)
				case !wave.Hopeless(pair, false):
					waiting = append(waiting, pair)
				case pair.From != s.mute && pair.To != s.mute:
					t.Fatalf("gave up on %s to %s", pair.From, pair.To)
				}
			}
			s.tell(neighbors)
			if wave.End(now); now.Sub(start) > 2*time.Minute {
				t.Fatalf("%d pairs still wait", len(waiting))
			}
		}

		for e, times := range s.frames {
			slices.SortFunc(times, time.Time.Compare)
			for i := pace.ARPShare(rate); i < len(times); i++ {
				if times[i].Sub(times[i-pace.ARPShare(rate)]) < time.Second {
					t.Fatalf("%s sends more than %d frames in a second", e, pace.ARPShare(rate))
				}
			}
		}
	})
}
