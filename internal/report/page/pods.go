package page

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podNetwork is the key of that network. No prefix is spelled so.
const podNetwork = "pods"

var endKinds = map[pb.PodEndKind]string{
	pb.PodEndKind_POD_END_KIND_NODE: "node", pb.PodEndKind_POD_END_KIND_PROBE_POD: "pod", pb.PodEndKind_POD_END_KIND_POD: "pod",
	pb.PodEndKind_POD_END_KIND_GATEWAY: "pod range", pb.PodEndKind_POD_END_KIND_FOREIGN: "unused pod address",
}

// addPods makes the pod network one more network of the map.
func (a *atlas) addPods(ev *evidence.Evidence) {
	if len(ev.Report.GetPodVerdicts()) == 0 {
		return
	}
	a.Networks = append(a.Networks, Network{Key: podNetwork, Name: "pod network", Pods: true})
	addressOf := a.addEnds(ev.Pods.Ends)
	portAt := func(p port.Port) int { return a.ports.add(p.String()) }
	for _, v := range ev.Report.GetPodVerdicts() {
		source, destinations, p := addressOf[v.GetSource()], renumbered(v.GetDestinations(), addressOf), portAt(port.FromProto(v.GetPort()))
		a.Rows = append(a.Rows, Row{source, destinations, a.demands.add([]Demand{{p, "open"}}), v.GetVerdict() == pb.Verdict_VERDICT_UNSPECIFIED})
		if v.GetVerdict() != pb.Verdict_VERDICT_PASSED {
			a.Verdicts = append(a.Verdicts, Verdict{source, destinations, []int{p}, v.GetVerdict(), v.Finding, words.Clean(v.GetReason())})
		}
	}
	for _, path := range each.Distinct(ev.Pods.Probes, func(p *evidence.PodProbe) evidence.PodPath { return p.PodPath }) {
		a.addTrace(int(addressOf[path.Source.Position]), int(addressOf[path.Destination.Position]), portAt(path.Port), Trace{Journeys: podJourneys(ev.Pods.On(path))})
	}
}

// addEnds returns the position in Addresses of each end. Those of a kind stand together, so that the
// destinations of a row are few spans.
func (a *atlas) addEnds(ends []*evidence.PodEnd) []uint32 {
	addressOf := make([]uint32, len(ends))
	for _, end := range slices.SortedStableFunc(slices.Values(ends), func(a, b *evidence.PodEnd) int {
		return cmp.Or(cmp.Compare(a.Addr.BitLen(), b.Addr.BitLen()), cmp.Compare(a.GetKind(), b.GetKind()))
	}) {
		addressOf[end.Position] = uint32(len(a.Addresses))
		a.Addresses = append(a.Addresses, Address{
			Node: a.nodes[end.Node], Interface: words.Clean(end.GetInterface()), IP: words.Clean(end.Addr.String()), Network: podNetwork, Kind: endKinds[end.GetKind()],
		})
	}
	return addressOf
}

func renumbered(ends spans.Set, addressOf []uint32) (set spans.Set) {
	addresses := make([]uint32, 0, ends.Len())
	for end := range ends.All() {
		addresses = append(addresses, addressOf[end])
	}
	slices.Sort(addresses)
	for _, address := range addresses {
		set.Add(address)
	}
	return set
}
