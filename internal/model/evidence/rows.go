package evidence

import (
	"cmp"
	"iter"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

// row is the paths from one source to some destinations.
//
// A path is either needed, and must work, or barred, and must or may be blocked. Only the needed
// ones are in Pairs, Paths, Between, Doubts and Probes, so that no rule takes a wanted block for a fault.
type row struct {
	destinations   spans.Set
	needed, barred []port.Port
	demands        map[port.Port]*pb.Demand
	doubts         map[port.Port][]*doubtSet
}

// Bars reports whether an expectation lets a path be blocked.
func Bars(expect pb.Expectation) bool {
	return expect == pb.Expectation_EXPECTATION_BLOCKED || expect == pb.Expectation_EXPECTATION_EITHER
}

// mustBeOpen is the demand on every path of a run that has no spec, and so one rule.
var mustBeOpen = &pb.Demand{Rules: []uint32{0}}

func (ev *Evidence) addRow(message *pb.Row) bool {
	r := &row{destinations: message.GetDestinations(), demands: map[port.Port]*pb.Demand{}}
	demands := message.GetDemands()
	if len(demands) == 0 {
		demands = slices.Repeat([]*pb.Demand{mustBeOpen}, len(message.GetPorts()))
	}
	if !ev.has(message.GetSource()) || !r.destinations.Valid(len(ev.Endpoints)) || len(demands) != len(message.GetPorts()) {
		return false
	}
	if !spans.Set(message.GetKept()).Valid(len(ev.Endpoints)) {
		return false
	}
	for i, p := range port.FromProtos(message.GetPorts()) {
		if r.demands[p] = demands[i]; Bars(demands[i].GetExpect()) {
			r.barred = append(r.barred, p)
		} else {
			r.needed = append(r.needed, p)
		}
	}
	source := ev.Endpoints[message.GetSource()]
	for _, other := range source.rows {
		if other.destinations.Overlaps(r.destinations) {
			return false
		}
	}
	source.rows = append(source.rows, r)
	return ev.loadDoubts(source, r, message.GetDoubts())
}

var noRow = new(row)

func (p Pair) row() *row {
	for _, r := range p.From.rows {
		if r.destinations.Contains(p.To.Position) {
			return r
		}
	}
	return noRow
}

// Demand returns what is asked of a path, or nil if it was not planned.
func (ev *Evidence) Demand(path Path) *pb.Demand {
	if path.Borrowed() {
		return askedByNoRule
	}
	return path.Pair().row().demands[path.Port]
}

// Needed reports whether the run set out to show that a path works.
func (ev *Evidence) Needed(path Path) bool {
	demand := ev.Demand(path)
	return demand != nil && !Bars(demand.GetExpect())
}

// Between returns the needed paths of a pair, and then the borrowed ones.
func (ev *Evidence) Between(pair Pair) []Path {
	needed := pair.row().needed
	paths := slices.Grow([]Path(nil), len(needed))
	for _, ports := range [][]port.Port{needed, pair.From.borrowed[pair.To]} {
		for _, p := range ports {
			paths = append(paths, Path{pair.From, pair.To, p})
		}
	}
	return paths
}

// Into yields the needed paths to a port of an endpoint.
func (ev *Evidence) Into(destination *Endpoint, p port.Port) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for _, source := range ev.Endpoints {
			if path := (Path{source, destination, p}); ev.Needed(path) && !yield(path) {
				return
			}
		}
	}
}

// Pairs yields each pair that has needed paths, with their ports, in the order of the endpoints.
func (ev *Evidence) Pairs() iter.Seq2[Pair, []port.Port] {
	return ev.pairs(func(r *row) []port.Port { return r.needed })
}

// Paths yields every needed path.
func (ev *Evidence) Paths() iter.Seq[Path] { return pathsOf(ev.Pairs()) }

// Barred yields every path that must or may be blocked.
func (ev *Evidence) Barred() iter.Seq[Path] {
	return pathsOf(ev.pairs(func(r *row) []port.Port { return r.barred }))
}

func (ev *Evidence) pairs(portsOf func(*row) []port.Port) iter.Seq2[Pair, []port.Port] {
	type target struct {
		position uint32
		ports    []port.Port
	}
	return func(yield func(Pair, []port.Port) bool) {
		var targets []target
		for _, source := range ev.Endpoints {
			targets = targets[:0]
			for _, r := range source.rows {
				if ports := portsOf(r); len(ports) > 0 {
					for position := range r.destinations.All() {
						targets = append(targets, target{position, ports})
					}
				}
			}
			if len(source.rows) > 1 {
				slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.position, b.position) })
			}
			for _, t := range targets {
				if !yield(Pair{source, ev.Endpoints[t.position]}, t.ports) {
					return
				}
			}
		}
	}
}

func pathsOf(pairs iter.Seq2[Pair, []port.Port]) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for pair, ports := range pairs {
			for _, p := range ports {
				if !yield(Path{pair.From, pair.To, p}) {
					return
				}
			}
		}
	}
}
