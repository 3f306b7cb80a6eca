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
	Networks  []Network  `json:"networks"`
	Addresses []Address  `json:"addresses"`
	Ports     []string   `json:"ports"`
	Demands   [][]Demand `json:"demands"`
	Rows      []Row      `json:"rows"`
	Verdicts  []Verdict  `json:"verdicts"`
	Traces    []Trace    `json:"traces"`
	// Traced has, for each path with witnessed probes, its source, destination, port and position in Traces.
	Traced [][4]int `json:"traced"`
}

// Address is one checked address, or an end in the pod network.
type Address struct {
	Node      int    `json:"node"`
	Interface string `json:"interface"`
	Bonded    bool   `json:"bonded,omitempty"`
	IP        string `json:"ip"`
	Network   string `json:"network"`
	// Kind is set in the pod network, such as "pod" or "node".
	Kind string `json:"kind,omitempty"`
}

// Trace is what was seen of one path's packets.
type Trace struct {
	Journeys []Journey `json:"journeys,omitempty"`
	Routes   []Way     `json:"routes,omitempty"`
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
	// Uncounted says that they were tried unasked, and showed nothing. Their verdict is zero.
	Uncounted bool `json:"uncounted,omitempty"`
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

// atlas collects Paths.
type atlas struct {
	Paths
	nodes   map[*evidence.Node]int
	ports   pool[string]
	demands pool[[]Demand]
	traces  pool[Trace]
}

func pathsOf(ev *evidence.Evidence) Paths {
	a := &atlas{nodes: positions(ev.Nodes)}
	a.addHosts(ev)
	a.addPods(ev)
	a.Ports, a.Demands, a.Traces = a.ports.items, a.demands.items, a.traces.items
	return a.Paths
}

func (a *atlas) addHosts(ev *evidence.Evidence) {
	portAt := map[port.Port]int{}
	for _, p := range portsOf(ev.Report) {
		portAt[p] = a.ports.add(ev.PortLabel(p))
	}
	a.Networks, a.Verdicts = networksOf(ev), verdictsOf(ev.Report, portAt)
	a.Addresses = each.Map(ev.Endpoints, func(e *evidence.Endpoint) Address {
		return Address{
			Node: a.nodes[e.Node], Interface: words.Clean(e.Link.GetName()), Bonded: e.Stack.Bond != nil,
			IP: e.Addr().String(), Network: words.Clean(e.Network),
		}
	})
	for _, row := range ev.Report.GetRows() {
		a.Rows = append(a.Rows, Row{Source: row.GetSource(), Destinations: row.GetDestinations(), Demands: a.demands.add(demandsOf(row, portAt))})
	}

	routes, suspects := each.Index(ev.Routes, func(r evidence.Route) evidence.Path { return r.Path }), suspectsOf(ev.Report)
	traced := each.Distinct(ev.Report.GetTraces(), func(t *pb.Trace) evidence.Path {
		return evidence.Path{Source: ev.Endpoints[t.GetSource()], Destination: ev.Endpoints[t.GetDestination()], Port: port.FromProto(t.GetPort())}
	})
	for _, path := range traced {
		trace := Trace{journeysOn(ev, path), routeWays(routes[path], suspects)}
		a.addTrace(int(path.Source.Position), int(path.Destination.Position), portAt[path.Port], trace)
	}
}

func (a *atlas) addTrace(source, destination, port int, trace Trace) {
	if len(trace.Journeys)+len(trace.Routes) > 0 {
		a.Traced = append(a.Traced, [4]int{source, destination, port, a.traces.add(trace)})
	}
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
