package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

var askedByNoRule = new(pb.Demand)

// Borrowed reports whether a path only takes the further probes of a pair whose own ports count
// connections. It has passed the sweep. Rules treat it as needed, and it gets no verdict.
func (p Path) Borrowed() bool { return slices.Contains(p.Source.borrowed[p.Destination], p.Port) }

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
