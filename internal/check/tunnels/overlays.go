package tunnels

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// overlay is a tunnel device of a kind that the run checks.
type overlay struct {
	evidence.Device
	port port.Port
}

// overhead is what the tunnel adds to a packet.
func (o overlay) overhead() int {
	const ipv4Header, ipv6Header = 20, 40
	if o.Link.GetTunnel().GetIpv6() {
		return ipv6Header + o.port.Overhead()
	}
	return ipv4Header + o.port.Overhead()
}

func (o overlay) largestPacket() int { return int(o.Link.GetMtu()) + o.overhead() }

// mayUse reports whether the device's settings let its packets leave from an address.
func (o overlay) mayUse(e *evidence.Endpoint) bool {
	tunnel := o.Link.GetTunnel()
	return e.Addr().Is6() == tunnel.GetIpv6() &&
		(tunnel.GetLocal() == "" || tunnel.GetLocal() == e.Addr().String()) &&
		(tunnel.GetUnderlay() == 0 || tunnel.GetUnderlay() == e.Link.GetIndex())
}

// overlaysOf leaves out the devices whose MTU does not decide what they send.
func overlaysOf(n *evidence.Node) (overlays []overlay) {
	for _, link := range n.GetHost().GetLinks() {
		if tunnel, ok := topology.TunnelPort(link); ok && link.GetUp() && !link.GetTunnel().GetExternal() {
			overlays = append(overlays, overlay{evidence.Device{Node: n, Link: link}, tunnel})
		}
	}
	return overlays
}

// narrowing is the largest packet that the way from an address is known to carry.
type narrowing struct {
	size   int
	reason string
	known  *finding.Finding // that has reported it already
}

// misfit is an overlay whose packets are too large for its way.
type misfit struct {
	overlay
	narrowing
}

// oversizedOverlays finds tunnel devices whose packets do not fit the underlay. A device that may
// use several addresses is judged by the widest.
func oversizedOverlays(c *check.Case) (found []*finding.Finding) {
	var misfits []misfit
	for _, n := range c.Nodes {
		for _, o := range overlaysOf(n) {
			var widest narrowing
			for _, e := range each.Where(n.Endpoints, o.mayUse) {
				if way := narrowest(c, e, o.port); way.size > widest.size {
					widest = way
				}
			}
			if 0 < widest.size && widest.size < o.largestPacket() {
				misfits = append(misfits, misfit{o, widest})
			}
		}
	}
	type kind struct {
		port          port.Port
		largest, size int
		known         *finding.Finding
	}
	for _, alike := range each.GroupBy(misfits, func(m misfit) kind { return kind{m.port, m.largestPacket(), m.size, m.known} }) {
		found = append(found, describeMisfits(alike.Items))
	}
	return found
}

func describeMisfits(alike []misfit) *finding.Finding {
	m, nodes := alike[0], each.Map(alike, func(m misfit) *evidence.Node { return m.Node })
	name := m.Link.GetName() + " on " + say.Nodes(nodes)
	sum := fmt.Sprintf("%s has MTU %d, and %s adds %d bytes.", name, m.Link.GetMtu(), m.port, m.overhead())
	if m.known != nil {
		return &finding.Finding{Joins: m.known, Evidence: []string{fmt.Sprintf("%s It would fit with MTU %d.", sum, m.size-m.overhead())}}
	}
	where := finding.On(m.Device)
	if len(nodes) > 1 {
		where = finding.Place{Peers: say.Names(nodes)}
	}
	where.Ports = []port.Port{m.port}
	return &finding.Finding{
		Code: finding.MTUMismatch, Where: where, Harmless: true,
		Message:  fmt.Sprintf("%s makes packets of %d bytes, and the underlay carries %d", name, m.largestPacket(), m.size),
		Evidence: []string{sum, m.reason, "Full-size packets are fragmented, or refused to their sender."},
		Remedy:   fmt.Sprintf("Set the overlay's MTU to %d or less, or raise the underlay's to %d.", m.size-m.overhead(), m.largestPacket()),
	}
}

// narrowest returns a zero size if no full-size probe took one of the tunnel's ways from the address.
// A router's "too big" counts on any port: after the first, the sender's kernel holds the others back.
func narrowest(c *check.Case, e *evidence.Endpoint, tunnel port.Port) (least narrowing) {
	consider := func(way narrowing) {
		if way.size > 0 && (least.size == 0 || way.size < least.size) {
			least = way
		}
	}
	for _, p := range check.ProbesOf(c.LegsFrom[e]) {
		if !p.Padded() || p.Framed() || !c.Needed(evidence.Path{Source: e, Destination: p.Destination, Port: tunnel}) {
			continue
		}
		consider(narrowing{size: int(e.MTU()), reason: fmt.Sprintf("%s has MTU %d.", e.Device(), e.MTU())})
		tooBig := fmt.Sprintf(`%s answers "too big" on the way from %s to %s.`, p.Trace.GetAtSource().GetErrorFrom(), e.Addr(), p.Destination.Addr())
		consider(narrowing{p.ReportedMTU(), tooBig, c.Claimant(p)})
		if hole := c.Claimant(p); hole != nil && p.Port == tunnel {
			consider(narrowing{size: hole.SizeLimit, known: hole})
		}
	}
	return least
}
