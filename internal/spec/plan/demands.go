package plan

import (
	"maps"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// profile numbers the distinct parts that addresses have. Addresses with the same profiles are asked
// the same, so a large cluster has few cases.
type profile int32

// part is which rules take an address for a source, and which for a destination, a byte for each.
type part struct {
	from, to string
	focus    bool // it is among Only, or there is no such limit
}

// pairing is all that the rules can tell of a pair of addresses.
type pairing struct {
	from, to profile
	onLink   bool
}

// asked is what the rules ask of a pair of addresses.
type asked struct {
	ports    []port.Port
	messages []*pb.Port
	demands  []*pb.Demand
}

// demands works out what is asked of each pair.
type demands struct {
	*Policy
	ports     [][]port.Port // of each rule
	parts     []part        // of each profile
	byProfile map[pairing]*asked
	byRules   map[string]*asked
}

func (p *Policy) newDemands(used map[port.Port]bool) *demands {
	d := &demands{Policy: p, byProfile: map[pairing]*asked{}, byRules: map[string]*asked{}}
	for _, rule := range p.Rules {
		ports := slices.Concat(each.Map(rule.Ranges, func(r port.Range) []port.Port { return p.portsOf(r, used) })...)
		if evidence.Bars(rule.GetExpect()) { // What must be shut off is above all what listens.
			exposed := slices.SortedFunc(slices.Values(each.Where(slices.Collect(maps.Keys(used)), rule.has)), port.Compare)
			ports = append(ports, exposed[:min(len(exposed), mostExposed)]...)
		}
		d.ports = append(d.ports, ports)
	}
	return d
}

func (d *demands) profileOf(e *endpoint) profile {
	from, to := make([]byte, len(d.Rules)), make([]byte, len(d.Rules))
	for i, rule := range d.Rules {
		covered := rule.covers(e.Addr()) || rule.covers(e.held)
		if covered && rule.Sources[e.member] {
			from[i] = 1
		}
		if covered && rule.Destinations[e.member] {
			to[i] = 1
		}
	}
	own := part{string(from), string(to), d.Only == nil || d.Only[e.member]}
	if !slices.Contains(d.parts, own) {
		d.parts = append(d.parts, own)
	}
	return profile(slices.Index(d.parts, own))
}

// between returns nil if nothing is asked.
func (d *demands) between(from, to *endpoint) *asked {
	return d.of(pairing{from.profile, to.profile, from.onLinkWith(to)})
}

func (d *demands) of(key pairing) *asked {
	source, destination := &d.parts[key.from], &d.parts[key.to]
	result, known := d.byProfile[key]
	if known || !source.focus && !destination.focus {
		return result
	}
	applying := []byte(source.from)
	var rules []int
	for i := range applying {
		if key.onLink && d.Rules[i].GetAcrossSubnets() {
			applying[i] = 0
		}
		if applying[i] &= destination.to[i]; applying[i] == 1 {
			rules = append(rules, i)
		}
	}
	if d.byRules[string(applying)] == nil && len(rules) > 0 {
		d.byRules[string(applying)] = d.combine(rules)
	}
	d.byProfile[key] = d.byRules[string(applying)]
	return d.byProfile[key]
}

func (d *demands) combine(rules []int) *asked {
	a := &asked{ports: each.Distinct(slices.Concat(each.Map(rules, func(i int) []port.Port { return d.ports[i] })...), each.Itself)}
	a.ports = d.sparingTunnels(rules, a.ports)
	a.messages = port.Protos(a.ports)
	if d.Spec == nil && !slices.ContainsFunc(d.Ranges, port.Range.Speaks) { // There is one rule, and its ports must be open.
		return a
	}
	for _, p := range a.ports {
		asking := each.Where(rules, func(i int) bool { return d.Rules[i].has(p) })
		decisive := d.Rules[slices.MaxFunc(asking, func(i, j int) int { return d.Rules[i].outranks(d.Rules[j], p) })]
		demand := &pb.Demand{Expect: decisive.GetExpect()}
		if !evidence.Bars(demand.GetExpect()) && slices.ContainsFunc(asking, func(i int) bool { return d.Rules[i].GetExpect() == pb.Expectation_EXPECTATION_SERVING }) {
			demand.Expect = pb.Expectation_EXPECTATION_SERVING
		}
		speaking := each.Where(asking, func(i int) bool { return d.Rules[i].speaksOn(p) && !evidence.Bars(d.Rules[i].GetExpect()) })
		if len(speaking) > 0 && !evidence.Bars(demand.GetExpect()) {
			demand.Speech = d.Rules[slices.MaxFunc(speaking, func(i, j int) int { return d.Rules[i].outranks(d.Rules[j], p) })].Speech(p)
		}
		for _, i := range asking {
			overruled := slices.Contains(speaking, i) && d.Rules[i].Speech(p) != demand.GetSpeech()
			if satisfies(demand.GetExpect(), d.Rules[i].GetExpect()) && !overruled {
				demand.Rules = append(demand.Rules, uint32(i))
			}
		}
		a.demands = append(a.demands, demand)
	}
	return a
}

// satisfies reports whether a path that is as one expectation has it is as another has it too.
func satisfies(met, wanted pb.Expectation) bool {
	return met == wanted || !evidence.Bars(met) && !evidence.Bars(wanted) && wanted != pb.Expectation_EXPECTATION_SERVING
}
