package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// subject is something about a host that has a value. Where an aspect has several, as addresses do, which tells them apart.
type subject struct {
	device string
	aspect pb.Aspect
	which  string
}

// facts is a host's description without what changes all the time: counters, pods and temporary addresses.
type facts map[subject]string

func compareHosts(from, to *evidence.Evidence) (changes []*pb.HostChange) {
	before, after := nodesByName(from), nodesByName(to)
	names := each.Distinct(slices.Concat(from.Nodes, to.Nodes), (*evidence.Node).GetName)
	// The report of a pair lists no other node.
	bothWhole := from.Report.GetRequest().GetPair() == nil && to.Report.GetRequest().GetPair() == nil
	for _, name := range slices.SortedFunc(slices.Values(names), words.CompareNames) {
		a, b := before[name], after[name]
		if was, is := presenceOf(a), presenceOf(b); was != is && (bothWhole || a != nil && b != nil) {
			changes = append(changes, &pb.HostChange{Node: name, Aspect: pb.Aspect_ASPECT_NODE, Before: was, After: is})
		}
		if a != nil && b != nil && a.Reached() && b.Reached() {
			changes = append(changes, compareHost(name, a, b)...)
		}
	}
	return changes
}

func presenceOf(node *evidence.Node) string {
	if node == nil {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(node.GetPresence().String(), "PRESENCE_"))
}

func compareHost(name string, a, b *evidence.Node) (changes []*pb.HostChange) {
	matters := func(device string) bool { return leadsOut(a, device) || leadsOut(b, device) }
	withRoutes := a.Host.GetRoutesOmitted()+b.Host.GetRoutesOmitted() == 0
	before, after := factsOf(a.Host, matters, withRoutes), factsOf(b.Host, matters, withRoutes)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, s := range slices.SortedFunc(maps.Keys(all), compareSubjects) {
		// Of an interface that came or went, the rest goes without saying.
		onBoth := s.device == "" || a.Host.Link(s.device) != nil && b.Host.Link(s.device) != nil
		essential := s.aspect == pb.Aspect_ASPECT_LINK || s.aspect == pb.Aspect_ASPECT_ADDRESS || s.aspect == pb.Aspect_ASPECT_SLAVE
		// An agent that has just started has not heard its switch yet.
		unheard := s.aspect == pb.Aspect_ASPECT_SWITCH_PORT && (before[s] == "" || after[s] == "")
		if before[s] != after[s] && (onBoth || essential) && !unheard {
			changes = append(changes, &pb.HostChange{Node: name, Interface: s.device, Aspect: s.aspect, Before: before[s], After: after[s]})
		}
	}
	return changes
}

func compareSubjects(a, b subject) int {
	return cmp.Or(words.CompareNames(a.device, b.device), cmp.Compare(a.aspect, b.aspect), cmp.Compare(a.which, b.which))
}

// leadsOut reports whether a device is part of the way to other nodes.
func leadsOut(node *evidence.Node, device string) bool {
	link := node.Host.Link(device)
	return link != nil && (node.Host.Reach(link) == topology.Uplink ||
		slices.ContainsFunc(node.Endpoints, func(e *evidence.Endpoint) bool { return e.Link == link || e.Stack.Has(device) }))
}

func factsOf(host *topology.Host, matters func(device string) bool, withRoutes bool) facts {
	known := facts{{aspect: pb.Aspect_ASPECT_KERNEL}: host.GetKernel()}
	for _, link := range host.GetLinks() {
		if matters(link.GetName()) {
			for aspect, value := range describeLink(host, link) {
				known[subject{device: link.GetName(), aspect: aspect}] = value
			}
		}
	}
	for _, address := range host.Addresses {
		if matters(address.Link.GetName()) && address.Global() && address.Usable() {
			known[subject{address.Link.GetName(), pb.Aspect_ASPECT_ADDRESS, address.Addr().String()}] = address.String()
		}
	}
	for _, route := range host.GetRoutes() {
		if withRoutes && routeMatters(route, matters) {
			s := subject{aspect: pb.Aspect_ASPECT_ROUTE, which: fmt.Sprint(route.GetDestination(), " ", route.GetTable(), route.GetMetric())}
			known[s] = strings.TrimPrefix(known[s]+", "+describeRoute(route), ", ")
		}
	}
	return known
}
