package names

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// loopingEndpoints warns of the endpoints that a node reaches without leaving itself. A virtual IP is meant
// to be on its holders, and has a note of its own.
func loopingEndpoints(visits []*visit) (found []*finding.Finding) {
	looping := each.Where(visits, func(v *visit) bool {
		held := func(view *pb.VipView) bool {
			return view.GetAddress() == v.Addr.String() && view.GetHolding() != pb.Holding_HOLDING_UNSPECIFIED
		}
		return v.loop != "" && !slices.ContainsFunc(v.Node.GetSightings().GetVips(), held)
	})
	for _, host := range each.GroupBy(looping, (*visit).host) {
		f := &finding.Finding{
			Code: finding.EndpointLocal, Where: placeOf(host.Items), Harmless: true,
			Message: fmt.Sprintf("%s loops back to the caller on %s", host.Key, callerList(host.Items)),
			Remedy: "Nothing, if a proxy on the node is meant to serve it. " +
				"A result from there says nothing of the real endpoint, so check from a node that does not have it too.",
		}
		for _, why := range each.GroupBy(host.Items, func(v *visit) string { return v.loop }) {
			addresses := each.Distinct(why.Items, func(v *visit) string { return v.Addr.String() })
			f.Evidence = append(f.Evidence, fmt.Sprintf("On %s, %s: %s.", callerList(why.Items), words.List(addresses), why.Key))
		}
		found = append(found, f)
	}
	return found
}

// whyLoops says why a visit never left its node, or returns "" if it did or was not meant to.
func (d *directory) whyLoops(v *visit) string {
	link, holders := v.Node.Host.LinkOf(v.Addr), d.answeringFor(v.Addr)
	switch {
	case v.Addr.IsLoopback() && d.meantForCaller(v):
		return ""
	case v.Addr.IsLoopback():
		return "the name leads to loopback"
	case link != nil && v.Node.Host.Barred(v.Addr) == nil && (len(holders) > 1 || d.holdsVirtually(v.Node, v.Addr)):
		return "the address is on its own " + link.GetName()
	case link == nil && v.redirected() && len(v.GetFirewall().GetRedirectedTo()) < 2 && leadsToHost(v.GetFirewall().GetRule(), v.Node.Host):
		return "its firewall turns the connection back, in " + evidence.RuleText(v.GetFirewall())
	default:
		return ""
	}
}

func (d *directory) meantForCaller(v *visit) bool {
	return v.target.Addr.IsValid() || plan.IsLocalhost(v.host()) || d.Policy.Select(v.host()).Has(d.Member(v.Node))
}

func (v *visit) redirected() bool {
	return v.GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT
}

// dnat finds where a rule, in nft's syntax, sends a connection.
var dnat = regexp.MustCompile(`\bdnat (?:ip6? )?to (\S+)`)

// leadsToHost reports whether a NAT rule sends a connection to the host that has it.
func leadsToHost(rule string, host *topology.Host) bool {
	found := dnat.FindStringSubmatch(rule)
	if found == nil {
		return slices.Contains(strings.Fields(rule), "redirect")
	}
	to, _ := netip.ParseAddr(found[1]) // It may have a port.
	if socket, err := netip.ParseAddrPort(found[1]); err == nil {
		to = socket.Addr()
	}
	return to.IsLoopback() || host.LinkOf(to) != nil
}

// holderOf names the machine that a visit was addressed to, as far as it is a node.
func (d *directory) holderOf(v *visit) string {
	if v.Addr.IsLoopback() || v.loop != "" {
		return "itself"
	}
	// A virtual address on a dummy device serves that node, and need not be where others arrive.
	return say.Nodes(each.Where(d.holders[v.Addr], func(n *evidence.Node) bool { return !d.holdsVirtually(n, v.Addr) }))
}

func (d *directory) holdsVirtually(n *evidence.Node, addr netip.Addr) bool {
	probed := slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Held() == addr })
	return !probed && !slices.Contains(d.Member(n).Declared, addr) && n.Host.Reach(n.Host.LinkOf(addr)) == topology.Internal
}
