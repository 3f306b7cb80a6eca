package page

import (
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Network is the addresses of one map.
type Network struct {
	// Key is as in Address, and Prefix is the same for all but the pod network.
	Key    string `json:"key"`
	Prefix string `json:"prefix,omitempty"`
	// Name is the spec's, or else that of the interfaces.
	Name string `json:"name"`
	Pods bool   `json:"pods,omitempty"`
}

func networksOf(ev *evidence.Evidence) []Network {
	byNetwork := each.GroupBy(ev.Endpoints, func(e *evidence.Endpoint) string { return e.Network })
	return each.Map(byNetwork, func(network each.Group[string, *evidence.Endpoint]) Network {
		key := words.Clean(network.Key)
		return Network{Key: key, Prefix: key, Name: words.Clean(networkName(network.Items, ev.Report.GetRequest().GetSpec()))}
	})
}

// networkName returns "storage (bond0.20)", or "eth0, ens3".
func networkName(members []*evidence.Endpoint, spec *pb.Spec) string {
	const mostInterfaces = 2
	byInterface := each.GroupBy(members, func(e *evidence.Endpoint) string { return e.Link.GetName() })
	slices.SortStableFunc(byInterface, func(a, b each.Group[string, *evidence.Endpoint]) int { return len(b.Items) - len(a.Items) })
	interfaces := strings.Join(each.Map(each.AtMost(mostInterfaces, byInterface), func(alike each.Group[string, *evidence.Endpoint]) string { return alike.Key }), ", ")
	if len(byInterface) > mostInterfaces {
		interfaces += ", …"
	}

	declared := each.Where(spec.GetNetworks(), func(network *pb.Network) bool {
		prefix, err := netip.ParsePrefix(network.GetCidr())
		return err == nil && network.GetName() != "" && slices.ContainsFunc(members, func(e *evidence.Endpoint) bool { return prefix.Contains(e.Addr()) })
	})
	if len(declared) == 0 {
		return interfaces
	}
	return words.List(each.Distinct(declared, (*pb.Network).GetName)) + " (" + interfaces + ")"
}
