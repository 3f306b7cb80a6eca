package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Paths is what the map is drawn from. Sources and destinations are positions in Addresses, and ports
// in Ports. A path in Rows passed unless Verdicts has it; one that is not in Rows was not checked.
type Paths struct {
	Addresses []Address   `json:"addresses"`
	Ports     []string    `json:"ports"`
	Demands   [][]Demand  `json:"demands"`
	Rows      []Row       `json:"rows"`
	Verdicts  []Verdict   `json:"verdicts"`
	Journeys  [][]Journey `json:"journeys"`
	// Traced has, for each path with witnessed probes, its source, destination, port and position in Journeys.
	Traced [][4]int `json:"traced"`
}

// Address is one checked address.
type Address struct {
	Node      int    `json:"node"`
	Interface string `json:"interface"`
	Bonded    bool   `json:"bonded,omitempty"`
	IP        string `json:"ip"`
	Network   string `json:"network"`
}

// Demand is what is asked of a port.
type Demand struct {
	Port   int    `json:"port"`
	Expect string `json:"expect"`
}

// Row is the paths from a source to some destinations, on the ports at a position in Paths.Demands.
type Row struct {
	Source       uint32    `json:"source"`
	Destinations spans.Set `json:"destinations"`
	Demands      int       `json:"demands"`
}

// Verdict is paths that did not pass, for one cause or reason.
type Verdict struct {
	Source       uint32     `json:"source"`
	Destinations spans.Set  `json:"destinations"`
	Ports        []int      `json:"ports"`
	Verdict      pb.Verdict `json:"verdict"`
	Finding      *uint32    `json:"finding,omitempty"`
	Reason       string     `json:"reason,omitempty"`
}

func pathsOf(ev *evidence.Evidence) Paths {
	nodes, ports := positions(ev.Nodes), portsOf(ev.Report)
	portAt := positions(ports)
	paths := Paths{
		Addresses: each.Map(ev.Endpoints, func(e *evidence.Endpoint) Address {
			return Address{nodes[e.Node], words.Clean(e.Link.GetName()), e.Stack.Bond != nil, e.Addr().String(), words.Clean(e.Network)}
		}),
		Ports:    each.Map(ports, ev.PortLabel),
		Verdicts: verdictsOf(ev.Report, portAt),
	}

	var demands pool[[]Demand]
	for _, row := range ev.Report.GetRows() {
		paths.Rows = append(paths.Rows, Row{row.GetSource(), row.GetDestinations(), demands.add(demandsOf(row, portAt))})
	}
	var journeys pool[[]Journey]
	for _, path := range each.Distinct(ev.Report.GetTraces(), func(t *pb.Trace) evidence.Path {
		return evidence.Path{Source: ev.Endpoints[t.GetSource()], Destination: ev.Endpoints[t.GetDestination()], Port: port.FromProto(t.GetPort())}
	}) {
		if told := journeysOn(ev, path); len(told) > 0 {
			paths.Traced = append(paths.Traced, [4]int{int(path.Source.Position), int(path.Destination.Position), portAt[path.Port], journeys.add(told)})
		}
	}
	paths.Demands, paths.Journeys = demands.items, journeys.items
	return paths
}

func portsOf(report *pb.Report) []port.Port {
	ports := map[port.Port]bool{}
	for _, row := range report.GetRows() {
		for _, p := range row.GetPorts() {
			ports[port.FromProto(p)] = true
		}
	}
	return slices.SortedFunc(maps.Keys(ports), port.Compare)
}

func demandsOf(row *pb.Row, portAt map[port.Port]int) (demands []Demand) {
	for i, p := range port.FromProtos(row.GetPorts()) {
		var demand *pb.Demand
		if i < len(row.GetDemands()) {
			demand = row.GetDemands()[i]
		}
		demands = append(demands, Demand{portAt[p], enumWord(cmp.Or(demand.GetExpect(), pb.Expectation_EXPECTATION_OPEN))})
	}
	return demands
}

// verdictsOf joins the verdicts that differ only in their port, as most do when a link fails.
func verdictsOf(report *pb.Report, portAt map[port.Port]int) []Verdict {
	alike := each.GroupBy(report.GetVerdicts(), func(v *pb.PathVerdict) string {
		return fmt.Sprint(v.GetSource(), v.GetDestinations(), v.GetVerdict(), v.Finding != nil, v.GetFinding(), v.GetReason())
	})
	return each.Map(alike, func(group each.Group[string, *pb.PathVerdict]) Verdict {
		v := group.Items[0]
		ports := each.Map(group.Items, func(v *pb.PathVerdict) int { return portAt[port.FromProto(v.GetPort())] })
		return Verdict{v.GetSource(), v.GetDestinations(), ports, v.GetVerdict(), v.Finding, words.Clean(v.GetReason())}
	})
}

func positions[T comparable](items []T) map[T]int {
	at := make(map[T]int, len(items))
	for i, item := range items {
		at[item] = i
	}
	return at
}

// pool keeps one of each value. Values must hold no pointer.
type pool[T any] struct {
	items []T
	at    map[string]int
}

// add returns the position of a value in items.
func (p *pool[T]) add(item T) int {
	if p.at == nil {
		p.at = map[string]int{}
	}
	key := fmt.Sprintf("%#v", item)
	if _, has := p.at[key]; !has {
		p.at[key], p.items = len(p.items), append(p.items, item)
	}
	return p.at[key]
}
