package install

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// unroutedServices warns of the candidates that cannot begin a connection to a Service: the kernel
// seeks a route before kube-proxy's rules translate the address. A proxy that works on sockets needs none.
func unroutedServices(c *check.Case) (found []*finding.Finding) {
	if !c.Policy.IsKubernetes() {
		return nil
	}
	nodes := podHosts(c)
	for _, reserved := range c.Policy.Spec.GetClusterRanges() {
		if reserved.GetKind() != pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES {
			continue
		}
		prefix := plan.PrefixOf(reserved)
		for _, n := range nodes {
			explained := hasFault(c, n, finding.LinkDown, finding.AddressMissing, finding.RouteConflict) || !(family{is4: prefix.Addr().Is4()}).heldBy(n)
			if c.Member(n).Joined() || explained || hasRoute(n, prefix.Addr().Next()) {
				continue
			}
			found = append(found, &finding.Finding{
				Code: finding.RouteConflict, Where: finding.Place{Node: n.GetName()}, Harmless: true,
				Message: fmt.Sprintf("%s has no route for the service range %s", n.GetName(), prefix),
				Evidence: []string{
					reserved.GetOrigin() + " sets the range.",
					"A connection from the host to a Service, such as the network plug-in's to the API, fails before kube-proxy can translate it.",
				},
				Remedy: "Add a default route, or a route for the range by the cluster's interface. It need not lead anywhere.",
			})
		}
	}
	return found
}

func hasRoute(n *evidence.Node, to netip.Addr) bool {
	return slices.ContainsFunc(n.Host.GetRoutes(), func(route *pb.Route) bool {
		return (route.GetType() == "unicast" || route.GetType() == "local") && topology.DestinationOf(route).Contains(to)
	})
}
