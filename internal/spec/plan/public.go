package plan

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func checkPublicAddresses(records []*pb.NodeRecord) error {
	for _, record := range records {
		families := map[bool]bool{}
		for _, text := range record.GetPublicAddresses() {
			addr, err := netip.ParseAddr(text)
			if err != nil || !addr.IsGlobalUnicast() {
				return fmt.Errorf("%s: %q cannot be a public address; give the one that its peers connect to", record.GetOrigin(), text)
			}
			if families[addr.Is4()] {
				return fmt.Errorf("%s: %s has two public addresses of one family; keep the one that its peers connect to", record.GetOrigin(), record.GetName())
			}
			families[addr.Is4()] = true
		}
	}
	return nil
}

// assignPublic gives each of a node's public addresses to the one of its own that stands behind it.
func assignPublic(own []*endpoint) {
	if len(own) == 0 {
		return
	}
	for _, public := range own[0].member.Public {
		usable := each.Where(own, func(e *endpoint) bool { return e.Addr().Is4() == public.Is4() && e.Usable() })
		if behind := behindNAT(usable, public); behind != nil && !behind.public.IsValid() {
			behind.public = public
		}
	}
}

// behindNAT prefers a declared address on the card that leads out, then any that the host sends from
// there, then a declared one elsewhere. It returns nil if there is none.
func behindNAT(own []*endpoint, public netip.Addr) *endpoint {
	wayOut := func(e *endpoint) *pb.Route { return e.host.RouteIn(e.host.TableOf(e.Link), public) }
	leadsOut := func(e *endpoint) bool { return topology.LeadsBy(wayOut(e), e.Link) }
	for _, fits := range []func(*endpoint) bool{
		func(e *endpoint) bool { return e.declared() && leadsOut(e) },
		func(e *endpoint) bool { return wayOut(e).GetSource() == e.held.String() },
		leadsOut,
		(*endpoint).declared,
	} {
		if i := slices.IndexFunc(own, fits); i >= 0 {
			return own[i]
		}
	}
	return nil
}

// translate makes the endpoint its public address, if it has one. That has no neighbours, and the
// private one may be another site's too.
func (e *endpoint) translate() {
	if e.public.IsValid() {
		e.Prefix = netip.PrefixFrom(e.public, e.public.BitLen())
	}
}

func (e *endpoint) translated() bool { return e.Addr() != e.held }
