package say

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Rule returns the lines of evidence that show a firewall's rule, or say why none can be named.
func Rule(match *pb.FirewallMatch) []string {
	rule, doubt := evidence.RuleText(match), match.GetDoubt()
	switch accepted := match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_ACCEPT; {
	case rule != "":
	case accepted && doubt == "":
		return []string{"No nftables rule stops it."}
	case accepted:
		return []string{"No nftables rule stops it; " + doubt + "."}
	case doubt == "":
		return []string{"The rule cannot be told."}
	default:
		return []string{"The rule cannot be told: " + doubt + "."}
	}
	if match.GetHandle() != 0 && match.GetLegacy() {
		rule += fmt.Sprintf(" (rule %d)", match.GetHandle())
	} else if match.GetHandle() != 0 {
		rule += fmt.Sprintf(" (handle %d)", match.GetHandle())
	}
	via := each.Where(match.GetVia(), func(chain string) bool { return chain != match.GetChain() })
	if len(via) == 0 {
		return append([]string{rule}, behindRule(match)...)
	}
	return append([]string{rule, "It is reached through " + strings.Join(via, " > ") + "."}, behindRule(match)...)
}

// DeadEnd names the kind of route that leads nowhere, as in "it has no route".
func DeadEnd(err pb.RouteError) string {
	switch err {
	case pb.RouteError_ROUTE_ERROR_NO_ROUTE:
		return "no route"
	case pb.RouteError_ROUTE_ERROR_BLACKHOLE:
		return "a blackhole route"
	case pb.RouteError_ROUTE_ERROR_UNREACHABLE:
		return `an "unreachable" route`
	case pb.RouteError_ROUTE_ERROR_PROHIBIT:
		return `a "prohibit" route`
	default:
		return "no usable route"
	}
}

// Route writes the kernel's answer as `ip route` would, with the route that agrees with it.
func Route(host *topology.Host, hop *pb.Hop, to netip.Addr) string {
	const mainTable = 254
	prefix, route := routeFor(host, hop, to)
	next, text := hop.GetNextHop(), prefix.String()
	switch {
	case next == nil && route == nil:
		return DeadEnd(hop.GetError())
	case next == nil:
		return route.GetType() + " " + text
	case route == nil:
		text = to.String()
	case prefix.Bits() == 0:
		text = "default"
	}
	if next.GetGateway() != "" {
		text += " via " + next.GetGateway()
	}
	text += " dev " + next.GetInterface()
	if hop.GetTable() != mainTable {
		text += fmt.Sprintf(" table %d", hop.GetTable())
	}
	return text
}

// routeFor returns the narrowest of a host's routes to an address that gives a hop, or nil.
func routeFor(host *topology.Host, hop *pb.Hop, to netip.Addr) (best netip.Prefix, found *pb.Route) {
	sameWay := func(next *pb.NextHop) bool {
		return next.GetInterface() == hop.GetNextHop().GetInterface() && next.GetGateway() == hop.GetNextHop().GetGateway()
	}
	for _, route := range host.GetRoutes() {
		prefix, _ := netip.ParsePrefix(route.GetDestination())
		agrees := route.GetTable() == hop.GetTable() && slices.ContainsFunc(route.GetNextHops(), sameWay)
		discards := "ROUTE_ERROR_"+strings.ToUpper(route.GetType()) == hop.GetError().String()
		if (agrees || discards) && prefix.Contains(to) && prefix.Bits() > best.Bits() {
			best, found = prefix, route
		}
	}
	return best, found
}

// SlaveState says why a bond does not use a slave, as a sentence.
func SlaveState(slave *pb.Link) string {
	state := "has carrier, and the bond's monitor takes it for down"
	switch {
	case !slave.GetUp():
		state = "is administratively down"
	case !slave.GetCarrier():
		state = "has no carrier"
	}
	if failures := slave.GetSlave().GetLinkFailures(); failures > 0 {
		state += "; its link has failed " + words.Count(failures, "time")
	}
	return slave.GetName() + " " + state + "."
}

// MoveToMaster is the remedy for an address that was left on a port.
func MoveToMaster(port, master *pb.Link) string {
	if master.GetKind() == pb.LinkKind_LINK_KIND_OPEN_VSWITCH { // The master is the datapath, which all its bridges share.
		return fmt.Sprintf("Move the addresses and routes of %s to its Open vSwitch bridge, or take it out of that bridge.", port.GetName())
	}
	return fmt.Sprintf("Move the addresses and routes of %[1]s to %[2]s, or take %[1]s out of %[2]s.", port.GetName(), master.GetName())
}

// Filter names a tc filter or a BPF program.
func Filter(f *pb.DeviceFilter) string {
	var parts []string
	if f.GetClassifier() != "" {
		parts = append(parts, fmt.Sprintf("%s filter at pref %d", f.GetClassifier(), f.GetPreference()))
	} else if f.GetHook() != pb.DeviceHook_DEVICE_HOOK_XDP {
		parts = append(parts, "tcx link")
	}
	if f.GetName() != "" {
		parts = append(parts, f.GetName())
	}
	if f.GetProgram() != 0 {
		parts = append(parts, fmt.Sprintf("BPF program %d", f.GetProgram()))
	}
	return strings.Join(parts, ", ")
}
