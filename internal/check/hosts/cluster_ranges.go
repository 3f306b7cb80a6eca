package hosts

import (
	"fmt"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// clusterRangeOverlaps finds pod and service ranges that the nodes' own subnets lie in. Once the
// cluster routes them, packets for those neighbours go astray.
func clusterRangeOverlaps(c *check.Case) (found []*finding.Finding) {
	for _, reserved := range c.Policy.Spec.GetClusterRanges() {
		prefixes, _ := topology.ParseNetworks([]string{reserved.GetCidr()}) // The scope has checked it.
		if inside := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return e.Overlaps(prefixes[0]) }); len(inside) > 0 && !sharesSubnets(c, reserved, prefixes[0]) {
			found = append(found, rangeOverlap(reserved, prefixes[0], inside))
		}
	}
	return found
}

// sharesSubnets reports whether a pod range is meant to be the nodes' own: every pod that was found in
// it is on a subnet of its node's cards, as in a cloud's native network.
func sharesSubnets(c *check.Case, reserved *pb.ClusterRange, prefix netip.Prefix) bool {
	pods := each.Where(c.Pods.Ends, func(e *evidence.PodEnd) bool { return e.IsPod() && prefix.Contains(e.Addr) })
	besideItsNode := func(e *evidence.PodEnd) bool { return e.Node.OnUplink(e.Addr) }
	return reserved.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS && len(pods) > 0 && each.Count(pods, besideItsNode) == len(pods)
}

func rangeOverlap(reserved *pb.ClusterRange, prefix netip.Prefix, inside []*evidence.Endpoint) *finding.Finding {
	kind := "pod"
	if reserved.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES {
		kind = "service"
	}
	where := finding.Place{Peers: say.Names(nodesOf(inside))}
	if len(where.Peers) == 1 {
		where = finding.On(inside[0].Device())
	}
	subnets := each.Distinct(inside, func(e *evidence.Endpoint) string { return e.Masked().String() })
	holders := each.Map(inside, func(e *evidence.Endpoint) string { return fmt.Sprintf("%s has %s", e.Device(), e.Prefix) })
	return &finding.Finding{
		Code: finding.RouteConflict, Where: where,
		Message:  fmt.Sprintf("the %s range %s overlaps the nodes' %s", kind, prefix, words.List(subnets)),
		Evidence: []string{reserved.GetOrigin() + " sets the range.", words.List(holders) + "."},
		Remedy:   "Choose a " + kind + " range that no node's network uses.",
	}
}
