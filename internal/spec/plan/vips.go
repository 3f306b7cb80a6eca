package plan

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// What one run watches, at most.
const (
	MostVIPs         = 256
	MostWatchedPorts = 64
)

func (s *Scope) parseBalancers(*pb.Request) error {
	for _, text := range s.Spec.GetBalancers() {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return fmt.Errorf("the spec's balancers: %q is not an address", text)
		}
		s.Balancers = append(s.Balancers, addr)
	}
	return nil
}

// VIPs returns the addresses that the spec gives as virtual, or as a balancer's.
func (s *Scope) VIPs() []netip.Addr { return each.Unique(slices.Concat(s.vips, s.Balancers)) }

// MayBeBalancers reports whether an address is declared to be a balancer's, or an inventory leaves that open.
func (s *Scope) MayBeBalancers(addr netip.Addr) bool {
	return slices.Contains(s.Balancers, addr) || slices.Contains(s.Spec.GetPresumedVips(), addr.String())
}

// Routers returns the nodes that the rules ask VRRP to reach.
func (p *Policy) Routers() *roster.Set {
	var routers *roster.Set
	for _, rule := range p.Rules {
		needed := rule.GetExpect() != pb.Expectation_EXPECTATION_BLOCKED && rule.GetExpect() != pb.Expectation_EXPECTATION_EITHER
		if needed && rule.hasPort(port.VRRP) {
			routers = routers.Or(rule.Destinations)
		}
	}
	return routers
}

// Serving returns, for each rule that says so, the nodes that must be serving on a port.
func (p *Policy) Serving(on port.Port) (sets []*roster.Set) {
	for _, rule := range p.Rules {
		if rule.GetExpect() == pb.Expectation_EXPECTATION_SERVING && rule.hasPort(on) {
			sets = append(sets, rule.Destinations)
		}
	}
	return sets
}

func (r Rule) hasPort(p port.Port) bool {
	return slices.ContainsFunc(r.Ranges, func(ports port.Range) bool { return ports.Covers(p) })
}

// Refutes reports whether an HTTP status shows that the endpoint is not serving. Zero is no status.
func (t Target) Refutes(status uint32) bool {
	if len(t.GetStatuses()) > 0 {
		return status != 0 && !slices.Contains(t.GetStatuses(), status)
	}
	const firstServerError = 500
	return status >= firstServerError
}
