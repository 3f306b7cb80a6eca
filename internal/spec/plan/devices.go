package plan

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// isInternal reports whether an address only serves its host, or its containers. holders is all that have it.
func (d *Draft) isInternal(e *endpoint, holders []*endpoint) bool {
	switch reach := e.host.Reach(e.Link); {
	case reach == topology.Uplink || d.names(e.host, e.Link) || e.declared():
		return false
	case topology.ServesContainers(e.Link) && reach == topology.Internal:
		return true
	case reach == topology.Internal || e.host.OnlyHoldsAddresses(e.Link):
		return len(holders) > 1 || !isRouted(e) && !d.isOnlyChoice(e)
	}
	cabled := e.host.IsCabled(e.host.Stack(e.Link).Bottom())
	if e.host.HasGatewayOn(e.Link) || cabled && d.policy.KeepsToNetworks() && d.selects(e) {
		return false
	}
	// A container network has neither a gateway nor other nodes on it.
	return !slices.ContainsFunc(d.endpoints, func(other *endpoint) bool {
		return other.host != e.host && other.Addr() != e.Addr() && (other.Masked() == e.Masked() || cabled && e.onLinkWith(other))
	})
}

// isRouted reports whether an address on lo or a dummy device is what its host's uplinks are there for.
func isRouted(e *endpoint) bool {
	if !e.host.OnlyHoldsAddresses(e.Link) {
		return false
	}
	_, meant := e.host.Uplinks(e.Address)
	return meant
}

// isOnlyChoice reports whether an address on lo or a VPN device is in a network that was asked for,
// and no card of its host is.
func (d *Draft) isOnlyChoice(e *endpoint) bool {
	return slices.ContainsFunc(d.policy.Networks, func(n Network) bool {
		return n.Members.Has(e.member) && n.Prefix.Contains(e.Addr()) && !slices.ContainsFunc(e.host.Addresses, func(other topology.Address) bool {
			return n.Prefix.Contains(other.Addr()) && e.host.Reach(other.Link) == topology.Uplink && !other.NumbersALink()
		})
	})
}

// isServiceAddress reports whether an address is a further one on its card, and other hosts hold it on
// no card. That is a balancer's address, which kube-proxy or direct server return makes local everywhere.
func isServiceAddress(e *endpoint, holders []*endpoint) bool {
	further := e.Has(pb.AddressFlag_ADDRESS_FLAG_SECONDARY) || e.IsSingleIP() && slices.ContainsFunc(e.host.Addresses, func(other topology.Address) bool {
		return other.Link == e.Link && other.Global() && !other.IsSingleIP() && other.Addr().Is4() == e.Addr().Is4()
	})
	return further && slices.ContainsFunc(holders, func(other *endpoint) bool {
		return other.host != e.host && other.host.OnlyHoldsAddresses(other.Link)
	})
}

// excludeUnused leaves out the addresses that no cluster would know a node by, if it has a better one.
func (d *Draft) excludeUnused() {
	for _, e := range d.endpoints {
		if e.host.OnlyHoldsAddresses(e.Link) {
			e.uplinks, _ = e.host.Uplinks(e.Address)
		}
	}
	type side struct {
		host *node
		is4  bool
	}
	sideOf := func(e *endpoint) side { return side{e.host, e.Addr().Is4()} }
	siblings := each.Index(d.endpoints, sideOf)
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_UNUSED, func(e *endpoint) bool {
		if e.declared() || d.names(e.host, e.Link) || d.policy.AllAddresses || len(siblings[sideOf(e)]) == 1 || e.host.Reach(e.Link) != topology.Uplink {
			return false
		}
		return slices.ContainsFunc(siblings[sideOf(e)], func(other *endpoint) bool {
			transit := e.NumbersALink() && slices.Contains(other.uplinks, e.Link)
			return transit || other.Link != e.Link && e.host.OnlyOthersUse(e.Address) && !e.host.OnlyOthersUse(other.Address)
		})
	})
}
