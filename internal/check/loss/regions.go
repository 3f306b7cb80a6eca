package loss

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// extent is the kind of a region, from the narrowest to the widest.
type extent int

const (
	onePair extent = iota
	oneHost
	twoSubnets
	wholeNetwork
	twoGroups // It is sought apart from the others.
)

// region is a set of ways. A zero field does not restrict it.
type region struct {
	extent
	from, to             evidence.Device
	fromSubnet, toSubnet netip.Prefix
	network              string
	bothWays             bool
	port                 port.Port
	groups               *groups
}

// regionsOf returns every region that a stream of a pair lies in, each kind's narrower ones first.
func regionsOf(way evidence.Pair, p port.Port) []region {
	from, to := way.From.Device(), way.To.Device()
	first, second := way.From, way.To
	if first.Node.GetName() > second.Node.GetName() {
		first, second = second, first
	}
	low, high := inOrder(way.From.Masked(), way.To.Masked())
	regions := []region{
		{extent: onePair, from: from, to: to},
		{extent: onePair, from: first.Device(), to: second.Device(), bothWays: true},
		{extent: oneHost, to: to},
		{extent: oneHost, from: from},
		{extent: oneHost, from: to, bothWays: true},
		{extent: oneHost, from: from, bothWays: true},
		{extent: twoSubnets, toSubnet: way.To.Masked()},
		{extent: twoSubnets, fromSubnet: way.From.Masked()},
		{extent: twoSubnets, fromSubnet: way.From.Masked(), toSubnet: way.To.Masked()},
		{extent: twoSubnets, fromSubnet: low, toSubnet: high, bothWays: true},
		{extent: wholeNetwork, network: way.From.Network},
	}
	if low == high { // What stays within a subnet crosses no router.
		regions = slices.DeleteFunc(regions, func(r region) bool { return r.extent == twoSubnets })
	}
	for _, r := range regions {
		r.port = p
		regions = append(regions, r)
	}
	return regions
}

// holds reports whether regionsOf has r. It is asked of every path of a run, and so builds nothing.
func (r region) holds(way evidence.Pair, p port.Port) bool {
	if r.port != (port.Port{}) && r.port != p {
		return false
	}
	switch from, to := way.From.Device(), way.To.Device(); r.extent {
	case onePair:
		return r.from == from && r.to == to || r.bothWays && r.from == to && r.to == from
	case oneHost:
		return r.from == from || r.to == to || r.bothWays && r.from == to
	case twoSubnets:
		from, to := way.From.Masked(), way.To.Masked()
		if r.bothWays {
			from, to = inOrder(from, to)
		}
		return from != to && cmp.Or(r.fromSubnet, from) == from && cmp.Or(r.toSubnet, to) == to
	case twoGroups:
		return r.groups.divides(from, to)
	default:
		return r.network == way.From.Network
	}
}

func inOrder(a, b netip.Prefix) (low, high netip.Prefix) {
	if a.Addr().Compare(b.Addr()) > 0 {
		return b, a
	}
	return a, b
}

// locate returns the region's place, and says where that is.
func (r region) locate() (place finding.Place, where string) {
	switch {
	case r.extent == wholeNetwork:
		return place, "across " + r.network
	case r.extent == twoGroups:
		return place.Facing(true, true), fmt.Sprintf("between %s on one side and %s on the other", say.Nodes(r.groups.nodes(false)), say.Nodes(r.groups.nodes(true)))
	case r.extent == twoSubnets:
		return place, r.betweenSubnets()
	case r.from == evidence.Device{}:
		return finding.On(r.to).Ingress(), fmt.Sprintf("to %s", r.to)
	}
	place = finding.On(r.from).Facing(true, r.bothWays)
	switch {
	case r.extent == oneHost && r.bothWays:
		return place, fmt.Sprintf("to and from %s", r.from)
	case r.extent == oneHost:
		return place, fmt.Sprintf("from %s", r.from)
	case r.bothWays:
		return place, fmt.Sprintf("between %s and %s", r.from, r.to)
	default:
		return place, fmt.Sprintf("from %s to %s", r.from, r.to)
	}
}

func (r region) betweenSubnets() string {
	switch {
	case r.bothWays:
		return fmt.Sprintf("between %s and %s", r.fromSubnet, r.toSubnet)
	case !r.toSubnet.IsValid():
		return fmt.Sprintf("routed from %s", r.fromSubnet)
	case !r.fromSubnet.IsValid():
		return fmt.Sprintf("routed to %s", r.toSubnet)
	default:
		return fmt.Sprintf("routed from %s to %s", r.fromSubnet, r.toSubnet)
	}
}
