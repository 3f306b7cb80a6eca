package run

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// admissionsInFlight bounds what is on its way from the agents at once. A tally has an admission
// for each peer, of some 250 bytes until it is read.
const admissionsInFlight = 1 << 16

// tallies is what each node admitted in the sweep.
type tallies struct {
	// numbers stands for addresses, and not endpoints: two nodes may hold the same one.
	numbers map[netip.Addr]uint32
	of      map[*evidence.Node]*tally
	asking  crowd
}

type tally struct {
	admitted        []admittedRun // in order
	standInsExpired bool
}

// admittedRun is consecutive sources that fared alike at a destination, by their numbers.
type admittedRun struct {
	destination, first, last uint32
	admission                *pb.Admission
}

func (a admittedRun) compare(b admittedRun) int {
	return cmp.Or(cmp.Compare(a.destination, b.destination), cmp.Compare(a.last, b.last))
}

func newTallies(ev *evidence.Evidence) *tallies {
	t := &tallies{numbers: map[netip.Addr]uint32{}, of: map[*evidence.Node]*tally{}}
	for _, e := range ev.Endpoints {
		t.numbers[e.Addr()], t.of[e.Node] = e.Position, new(tally)
		if e.Translated() {
			t.numbers[e.Held()] = uint32(len(ev.Endpoints)) + e.Position
		}
	}
	pairs := 1
	for _, row := range ev.Report.GetRows() {
		pairs += spans.Set(row.GetDestinations()).Len()
	}
	t.asking = make(crowd, max(admissionsInFlight*len(t.of)/pairs, 1))
	return t
}

// take ends a node's sweep. It may be called for several nodes at once.
func (t *tallies) take(ctx context.Context, node *evidence.Node, a *agent) {
	defer t.asking.enter(shortestSilence)()
	own, result := t.of[node], a.endSweep(ctx)
	own.standInsExpired = result.GetStandInsExpired()
	// The report speaks of both of a sample's sweeps.
	node.StandInsExpired = node.GetStandInsExpired() || result.GetStandInsExpired()
	node.TallyIncomplete = node.GetTallyIncomplete() || result.GetIncomplete()

	var singles []admittedRun
	for _, admission := range result.GetAdmissions() {
		slices.Sort(admission.GetPorts())
		slices.Sort(admission.GetEstablished())
		source, knownSource := t.numberOf(admission.GetSource())
		destination, knownDestination := t.numberOf(admission.GetDestination())
		if knownSource && knownDestination {
			singles = append(singles, admittedRun{destination, source, source, admission})
		}
	}
	own.admitted = joinRuns(singles)
}

func joinRuns(singles []admittedRun) (runs []admittedRun) {
	slices.SortFunc(singles, admittedRun.compare)
	for _, next := range singles {
		i := len(runs) - 1
		if i >= 0 && runs[i].destination == next.destination && runs[i].last+1 == next.first && faredAlike(runs[i].admission, next.admission) {
			runs[i].last = next.last
		} else {
			runs = append(runs, next)
		}
	}
	return runs
}

// between returns nil if the destination admitted nothing from the source.
func (t *tally) between(source, destination uint32) *pb.Admission {
	i, _ := slices.BinarySearchFunc(t.admitted, admittedRun{destination: destination, last: source}, admittedRun.compare)
	if run := at(t.admitted, i); run.destination == destination && run.first <= source {
		return run.admission
	}
	return nil
}

func faredAlike(a, b *pb.Admission) bool {
	return slices.Equal(a.GetPorts(), b.GetPorts()) && slices.Equal(a.GetEstablished(), b.GetEstablished()) && a.GetPaddedSize() == b.GetPaddedSize()
}

func (a *agent) endSweep(ctx context.Context) *pb.TallyResult {
	return a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Tally{Tally: new(pb.TallyOrder)}}).GetTally()
}

func (t *tallies) numberOf(address []byte) (number uint32, known bool) {
	addr, _ := netip.AddrFromSlice(address)
	number, known = t.numbers[addr]
	return number, known
}

// between returns the ports, in order, on which the destination admitted the source. The addresses in it may be another pair's.
func (t *tallies) between(source, destination *evidence.Endpoint) *pb.Admission {
	seen := evidence.Path{Source: source, Destination: destination}.SeenSource()
	return t.of[destination.Node].between(t.numbers[seen], t.numbers[destination.Held()])
}

func has(sorted []uint32, position uint32) bool {
	_, found := slices.BinarySearch(sorted, position)
	return found
}
