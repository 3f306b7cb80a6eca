package round

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestPortionsHoldEachProbeOnce(t *testing.T) {
	ev := load(t, fixture.Report(fixture.Flat(4), "80"))
	paths := slices.Collect(ev.Paths())
	for routine, want := range map[int]int{0: 1, mostRoutine - 1: 1, 2*mostRoutine + 5: 3} {
		whole := check.Round{
			Number: 3, Patience: time.Second, Gap: time.Millisecond,
			Defend: ev.Endpoints, Beacons: ev.Endpoints, Solicit: []evidence.Pair{paths[0].Pair()},
		}
		const others = 10
		planned := map[evidence.Path]int{}
		for range others {
			whole.Orders = append(whole.Orders, check.Order{Flow: evidence.Flow{Path: paths[0]}})
			planned[paths[0]]++
		}
		for i := range routine {
			path := paths[i*len(paths)/routine]
			whole.Routine = append(whole.Routine, evidence.Flow{Path: path})
			planned[path]++
		}

		portions, played := slices.Collect(Portions(whole)), map[evidence.Path]int{}
		if len(portions) != want {
			t.Fatalf("%d routine probes make %d portions, want %d", routine, len(portions), want)
		}
		for i, portion := range portions {
			if portion.Number != whole.Number || portion.Patience != whole.Patience || portion.Gap != whole.Gap {
				t.Errorf("portion %d of %d has lost the round's number or timing", i, want)
			}
			ownRoutine := each.Count(portion.Orders, func(o check.Order) bool { return o.Routine })
			rest, wantRest := len(portion.Orders)-ownRoutine+len(portion.Defend)+len(portion.Beacons)+len(portion.Solicit), 0
			if i == 0 {
				wantRest = others + len(whole.Defend) + len(whole.Beacons) + len(whole.Solicit)
			}
			if ownRoutine > mostRoutine || rest != wantRest {
				t.Errorf("portion %d of %d has %d routine probes and %d other things to send, want %d others", i, want, ownRoutine, rest, wantRest)
			}
			if senders := each.Distinct(portion.Orders, func(o check.Order) *evidence.Endpoint { return o.Source }); routine > 0 && len(senders) != len(ev.Endpoints) {
				t.Errorf("only %d nodes have a share in portion %d of %d", len(senders), i, want)
			}
			for _, order := range portion.Orders {
				played[order.Path]++
			}
		}
		if !maps.Equal(played, planned) {
			t.Errorf("of %d routine probes, some are not played, or twice", routine)
		}
	}
}
