package evidence

import (
	"iter"
	"math"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
)

const (
	// mostTimed is the longest row that keeps all of its round trips.
	mostTimed = 256
	// sampledRoundTrips is how many a longer one keeps, beside those that matter.
	sampledRoundTrips = 16
)

// RoundTrips yields the pairs whose round trip the sweep measured, and the report has kept.
func (ev *Evidence) RoundTrips() iter.Seq2[Pair, time.Duration] {
	return func(yield func(Pair, time.Duration) bool) {
		for _, r := range ev.Report.GetRows() {
			for position, packed := range roundTripsOf(r) {
				if !yield(Pair{ev.Endpoints[r.GetSource()], ev.Endpoints[position]}, unpackRoundTrip(packed)) {
					return
				}
			}
		}
	}
}

// roundTripsOf yields a row's measured destinations, each with its byte.
func roundTripsOf(r *pb.Row) iter.Seq2[uint32, byte] {
	destinations, packed := r.GetDestinations(), r.GetRoundTrips()
	if len(r.GetKept()) > 0 {
		destinations, packed = r.GetKept(), r.GetKeptRoundTrips()
	}
	return func(yield func(uint32, byte) bool) {
		i := 0
		for position := range spans.Set(destinations).All() {
			if i == len(packed) || packed[i] != 0 && !yield(position, packed[i]) {
				return
			}
			i++
		}
	}
}

// ThinRoundTrips keeps the report from growing with the square of the nodes. What it leaves is
// enough for the same findings: each round trip above the limit, and for each address one that shows it to be quick.
func (r Recorder) ThinRoundTrips() {
	ev := r.Evidence
	limit, slow, quick := ev.Limits().Latency, map[Pair]bool{}, make([]bool, len(ev.Endpoints))
	for pair := range ev.SlowPairs() {
		slow[pair] = true
	}
	matters := func(pair Pair, packed byte) bool {
		if slow[pair] || unpackRoundTrip(packed) > limit {
			return true
		}
		if quick[pair.From.Position] && quick[pair.To.Position] || slow[pair.Reverse()] {
			return false
		}
		quick[pair.From.Position], quick[pair.To.Position] = true, true
		return true
	}
	for _, row := range ev.Report.GetRows() {
		if len(row.GetRoundTrips()) <= mostTimed {
			continue
		}
		var kept spans.Set
		slowest, stride := slices.Max(row.GetRoundTrips()), uint32(len(row.GetRoundTrips())/sampledRoundTrips)
		for position, packed := range roundTripsOf(row) {
			sampled := (position+row.GetSource())%stride == 0
			if matters(Pair{ev.Endpoints[row.GetSource()], ev.Endpoints[position]}, packed) || sampled || packed == slowest {
				kept.Add(position)
				row.KeptRoundTrips = append(row.KeptRoundTrips, packed)
			}
			if packed == slowest {
				slowest = 0 // One is enough.
			}
		}
		row.Kept, row.RoundTrips = kept, nil
	}
}

// stepsPerDoubling gives a byte a range of 47 s, to within 4%.
const stepsPerDoubling = 10

// PackRoundTrip returns a round trip as a byte of Row.round_trips.
func PackRoundTrip(micros uint32) byte {
	if micros == 0 {
		return 0
	}
	return byte(min(max(math.Round(stepsPerDoubling*math.Log2(float64(micros))), 1), math.MaxUint8))
}

func unpackRoundTrip(packed byte) time.Duration {
	return time.Duration(math.Exp2(float64(packed)/stepsPerDoubling) * float64(time.Microsecond))
}
