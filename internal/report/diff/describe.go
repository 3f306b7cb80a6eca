package diff

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// The kernel's own routing tables.
const mainTable, localTable = 254, 255

// phrase builds a value from those of its parts that are set.
type phrase []string

func (p *phrase) add(set bool, format string, args ...any) {
	if set {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func describeLink(host *topology.Host, link *pb.Link) map[pb.Aspect]string {
	values := map[pb.Aspect]string{
		pb.Aspect_ASPECT_LINK:                linkState(link),
		pb.Aspect_ASPECT_MTU:                 fmt.Sprint(link.GetMtu()),
		pb.Aspect_ASPECT_MAC:                 link.GetMac(),
		pb.Aspect_ASPECT_REVERSE_PATH_FILTER: filterNames[link.GetReversePathFilter()],
	}
	if speed := link.GetSpeedMbps(); speed > 0 {
		values[pb.Aspect_ASPECT_SPEED] = fmt.Sprintf("%d Mbit/s", speed)
	}
	if vlan := link.GetVlan(); vlan != nil {
		values[pb.Aspect_ASPECT_VLAN] = fmt.Sprintf("%d on %s", vlan.GetId(), host.LinkAt(link.GetParent()).GetName())
	}
	if end := link.GetSwitchPort(); end != nil {
		values[pb.Aspect_ASPECT_SWITCH_PORT] = end.GetSystem() + " " + end.GetPort()
	}
	if bond := link.GetBond(); bond != nil {
		values[pb.Aspect_ASPECT_BOND] = describeBond(bond)
	}
	if master := host.LinkAt(link.GetMaster()); master != nil {
		values[pb.Aspect_ASPECT_SLAVE] = describeSlave(host.Stack(master), master, link)
	}
	return values
}

var filterNames = map[pb.ReversePathFilter]string{
	pb.ReversePathFilter_REVERSE_PATH_FILTER_UNSPECIFIED: "off",
	pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT:      "strict",
	pb.ReversePathFilter_REVERSE_PATH_FILTER_LOOSE:       "loose",
}

func linkState(link *pb.Link) string {
	switch {
	case !link.GetUp():
		return "down"
	case !link.GetCarrier():
		return "no carrier"
	default:
		return "up"
	}
}

func describeBond(bond *pb.Bond) string {
	p := phrase{topology.ModeName(bond.GetMode())}
	p.add(bond.GetHashPolicy() != "", "hash %s", bond.GetHashPolicy())
	p.add(bond.GetMiimonMs() > 0, "miimon %d", bond.GetMiimonMs())
	p.add(bond.GetArpIntervalMs() > 0, "arp_interval %d", bond.GetArpIntervalMs())
	p.add(bond.GetPartnerSystem() != "", "partner %s key %d", bond.GetPartnerSystem(), bond.GetPartnerKey())
	return strings.Join(p, ", ")
}

func describeSlave(stack topology.Stack, master, slave *pb.Link) string {
	role := "down"
	switch {
	case master.GetBond() == nil:
		role = "a port"
	case stack.Active(slave):
		role = "active"
	case stack.Standby(slave):
		role = "standby"
	}
	p, lacp := phrase{role + " in " + master.GetName()}, slave.GetSlave().GetLacp()
	p.add(lacp.GetPartnerSystem() != "", "partner %s key %d", lacp.GetPartnerSystem(), lacp.GetPartnerKey())
	return strings.Join(p, ", ")
}

// routeMatters leaves out the routes to pods, and those that only repeat what the addresses say.
func routeMatters(route *pb.Route, matters func(device string) bool) bool {
	destination, _ := netip.ParsePrefix(route.GetDestination())
	if addr := destination.Addr(); route.GetTable() == localTable || addr.IsLinkLocalUnicast() || addr.IsMulticast() {
		return false
	}
	return route.GetType() != "unicast" && route.GetType() != "" ||
		slices.ContainsFunc(route.GetNextHops(), func(hop *pb.NextHop) bool { return matters(hop.GetInterface()) })
}

// describeRoute follows the order of `ip route`.
func describeRoute(route *pb.Route) string {
	var p phrase
	p.add(route.GetType() != "unicast" && route.GetType() != "", "%s", route.GetType())
	p = append(p, route.GetDestination())
	for _, hop := range route.GetNextHops() {
		p.add(hop.GetGateway() != "", "via %s", hop.GetGateway())
		p.add(hop.GetInterface() != "", "dev %s", hop.GetInterface())
	}
	p.add(route.GetTable() != mainTable, "table %d", route.GetTable())
	p.add(route.GetSource() != "", "src %s", route.GetSource())
	p.add(route.GetMetric() != 0, "metric %d", route.GetMetric())
	p.add(route.GetMtu() != 0, "mtu %d", route.GetMtu())
	return strings.Join(p, " ")
}
