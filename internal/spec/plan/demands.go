package plan

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// profile numbers the distinct parts that addresses have. Addresses with the same profiles are asked
// the same, so a large cluster has few cases.
type profile int32

// part is what the rules make of an address.
type part struct {
	parties []int32 // that have it, in order
	focus   bool    // it is among Only, or there is no such limit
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
	parties   parties
	ports     [][]port.Port // of each rule
	parts     []part        // of each profile
	byProfile map[pairing]*asked
	byRules   map[string]*asked
}

// mostRemembered bounds byProfile, which would grow with the pairs if each node had a rule of its own.
const mostRemembered = 1 << 16

func (p *Policy) newDemands(parties parties, used map[port.Port]bool) *demands {
	d := &demands{Policy: p, parties: parties, byProfile: map[pairing]*asked{}, byRules: map[string]*asked{}}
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

// assignProfiles gives each address of the nodes its profile.
func (d *demands) assignProfiles(nodes []*node) {
	endpointsOf, partiesWith := map[*roster.Member][]*endpoint{}, map[*endpoint][]int32{}
	for _, n := range nodes {
		endpointsOf[n.member] = n.endpoints
	}
	for i, party := range d.parties.all {
		for m := range party.members.All() {
			for _, e := range endpointsOf[m] {
				if party.covers(e.Addr()) || party.covers(e.held) {
					partiesWith[e] = append(partiesWith[e], int32(i))
				}
			}
		}
	}
	profiles := map[string]profile{}
	for _, n := range nodes {
		for _, e := range n.endpoints {
			own := part{partiesWith[e], d.Only == nil || d.Only.Has(n.member)}
			key := fmt.Sprint(own)
			if _, known := profiles[key]; !known {
				profiles[key], d.parts = profile(len(d.parts)), append(d.parts, own)
			}
			e.profile = profiles[key]
		}
	}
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
	rules := slices.DeleteFunc(d.parties.between(source.parties, destination.parties), func(i int) bool { return key.onLink && d.Rules[i].GetAcrossSubnets() })
	if len(rules) > 0 {
		var applying []byte
		for _, i := range rules {
			applying = binary.AppendUvarint(applying, uint64(i))
		}
		if result = d.byRules[string(applying)]; result == nil {
			result = d.combine(rules)
			d.byRules[string(applying)] = result
		}
	}
	if len(d.byProfile) == mostRemembered {
		clear(d.byProfile)
	}
	d.byProfile[key] = result
	return result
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
