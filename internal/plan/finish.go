package plan

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/disjoint"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/spans"
	"github.com/probemesh/probemesh/internal/words"
)

// Plan is the paths of a run, in the form that its report takes.
type Plan struct {
	Endpoints  []*pb.Endpoint
	Exclusions []*pb.Exclusion
	Rows       []*pb.Row
}

// Finish pairs the addresses, with every port on each pair. A Draft can be finished once.
func (d *Draft) Finish(routes Routes, ports []port.Port) Plan {
	d.pair(routes)
	networks := disjoint.Sets[*endpoint]{}
	paired := map[*endpoint]bool{}
	for _, source := range d.endpoints {
		for _, destination := range source.destinations {
			networks.Join(source, destination)
			paired[source], paired[destination] = true, true
		}
	}
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_NO_PEER, func(e *endpoint) bool { return !paired[e] })

	// With each network's endpoints together, a row's destinations pack into a run or two.
	groups := each.GroupBy(d.endpoints, networks.Root)
	slices.SortFunc(groups, func(a, b each.Group[*endpoint, *endpoint]) int { return a.Items[0].Addr().Compare(b.Items[0].Addr()) })
	plan := Plan{Exclusions: d.exclusions}
	var ordered []*endpoint
	for _, group := range groups {
		name := d.networkName(group.Items)
		slices.SortStableFunc(group.Items, func(a, b *endpoint) int {
			return cmp.Or(words.CompareNames(a.host.GetName(), b.host.GetName()), a.Addr().Compare(b.Addr()))
		})
		for _, e := range group.Items {
			e.network, e.position = name, uint32(len(ordered))
			ordered, plan.Endpoints = append(ordered, e), append(plan.Endpoints, e.proto())
		}
	}

	portMessages := port.Protos(ports)
	for _, source := range ordered {
		var destinations spans.Set
		for _, position := range slices.Sorted(slices.Values(each.Map(source.destinations, func(e *endpoint) uint32 { return e.position }))) {
			destinations.Add(position)
		}
		if len(destinations) > 0 {
			plan.Rows = append(plan.Rows, &pb.Row{Source: source.position, Destinations: destinations, Ports: portMessages})
		}
	}
	return plan
}

// networkName is the narrowest subnet of the members' that holds them all, or else the narrowest
// prefix that does.
func (d *Draft) networkName(members []*endpoint) string {
	covering := netip.PrefixFrom(members[0].Addr(), members[0].Addr().BitLen())
	for _, e := range members {
		for !covering.Contains(e.Addr()) {
			covering = netip.PrefixFrom(covering.Addr(), covering.Bits()-1).Masked()
		}
	}
	var subnet netip.Prefix
	for _, e := range members {
		if e.Bits() <= covering.Bits() && e.Bits() > subnet.Bits() {
			subnet = e.Masked()
		}
	}
	if subnet.IsValid() {
		return subnet.String()
	}
	for _, network := range d.scope.Networks {
		if network.Bits() <= covering.Bits() && network.Overlaps(covering) {
			return network.String()
		}
	}
	return covering.String() + " (routed)"
}
