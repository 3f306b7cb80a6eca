package evidence

import (
	"iter"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

var askedByNoRule = new(pb.Demand)

// Borrowed reports whether a path only takes the further probes of a pair that has no path of its
// own for them. It has passed the sweep. Rules treat it as needed, and it gets no verdict.
func (p Path) Borrowed() bool { return slices.Contains(p.Source.borrowed[p.Destination], p.Port) }

// CarriesAnswers reports whether a needed TCP path is answered by a way.
func (p Pair) CarriesAnswers() bool {
	return slices.ContainsFunc(p.Reverse().row().needed, port.Port.IsTCP)
}

// OnlyAnswers reports whether a way carries answers, and has no needed path of its own.
func (p Pair) OnlyAnswers() bool { return len(p.row().needed) == 0 && p.CarriesAnswers() }

// AnswerWays yields the ways that carry only answers. Those may be large, as a certificate is.
func (ev *Evidence) AnswerWays() iter.Seq[Pair] {
	return func(yield func(Pair) bool) {
		for pair := range ev.Pairs() {
			if back := pair.Reverse(); back.OnlyAnswers() && !yield(back) {
				return
			}
		}
	}
}

func (ev *Evidence) addBorrowed(message *pb.Row) bool {
	destinations := spans.Set(message.GetDestinations())
	if !ev.has(message.GetSource()) || !destinations.Valid(len(ev.Endpoints)) {
		return false
	}
	source := ev.Endpoints[message.GetSource()]
	if source.borrowed == nil {
		source.borrowed = map[*Endpoint][]port.Port{}
	}
	for position := range destinations.All() {
		destination := ev.Endpoints[position]
		source.borrowed[destination] = append(source.borrowed[destination], port.FromProtos(message.GetPorts())...)
	}
	return true
}
