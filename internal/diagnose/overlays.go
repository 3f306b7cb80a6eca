package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// overlay is a tunnel device of a kind that the run checks.
type overlay struct {
	device
	port port.Port
}

// overhead is what the tunnel adds to a packet. Geneve's options, if it has any, come on top.
func (o overlay) overhead() int {
	const ipv4, ipv6, udp, tunnel, ethernet = 20, 40, 8, 8, 14
	outer := ipv4
	if o.link.GetTunnel().GetIpv6() {
		outer = ipv6
	}
	if o.port == port.IPIP {
		return outer
	}
	return outer + udp + tunnel + ethernet
}

func (o overlay) largestPacket() int { return int(o.link.GetMtu()) + o.overhead() }

// mayUse reports whether the device's settings let its packets leave from an address.
func (o overlay) mayUse(e *endpoint) bool {
	tunnel := o.link.GetTunnel()
	return e.Addr().Is6() == tunnel.GetIpv6() &&
		(tunnel.GetLocal() == "" || tunnel.GetLocal() == e.Addr().String()) &&
		(tunnel.GetUnderlay() == 0 || tunnel.GetUnderlay() == e.Link.GetIndex())
}

// overlaysOf leaves out the devices whose MTU does not decide what they send.
func overlaysOf(n *node) (overlays []overlay) {
	for _, link := range n.GetHost().GetLinks() {
		if link.GetTunnel() == nil || !link.GetUp() || link.GetTunnel().GetExternal() {
			continue
		}
		if r, err := port.Parse(link.GetTunnel().GetProtocol()); err == nil {
			overlays = append(overlays, overlay{device{node: n, link: link}, port.Port{Protocol: r.Protocol, Number: r.First}})
		}
	}
	return overlays
}

// narrowing is the largest packet that the way from an address is known to carry.
type narrowing struct {
	size   int
	reason string
	cause  *cause // that has reported it already
}

// oversizedOverlays finds tunnel devices whose packets do not fit the underlay. A device that may
// use several addresses is judged by the widest.
func oversizedOverlays(d *diagnosis) {
	type misfit struct {
		overlay
		narrowing
	}
	var misfits []misfit
	for _, n := range d.Nodes {
		for _, o := range overlaysOf(n) {
			ways := each.Where(each.Map(each.Where(n.Endpoints, o.mayUse), func(e *endpoint) narrowing { return d.narrowest(e, o.port) }),
				func(w narrowing) bool { return w.size > 0 })
			if len(ways) == 0 {
				continue
			}
			if widest := slices.MaxFunc(ways, func(a, b narrowing) int { return a.size - b.size }); o.largestPacket() > widest.size {
				misfits = append(misfits, misfit{o, widest})
			}
		}
	}
	type kind struct {
		port          port.Port
		largest, size int
		cause         *cause
	}
	for _, group := range each.GroupBy(misfits, func(m misfit) kind { return kind{m.port, m.largestPacket(), m.size, m.cause} }) {
		m, nodes := group.Items[0], each.Map(group.Items, func(m misfit) *node { return m.node })
		name := m.link.GetName() + " on " + nodeList(nodes)
		sum := fmt.Sprintf("%s has MTU %d, and %s adds %d bytes.", name, m.link.GetMtu(), m.port, m.overhead())
		if m.cause != nil {
			m.cause.Evidence = append(m.cause.Evidence, fmt.Sprintf("%s It would fit with MTU %d.", sum, m.size-m.overhead()))
			continue
		}
		finding := m.finding()
		if len(nodes) > 1 {
			finding = &pb.Finding{Peers: sortedNames(nodes)}
		}
		finding.Message = fmt.Sprintf("%s makes packets of %d bytes, and the underlay carries %d", name, m.largestPacket(), m.size)
		finding.Evidence = []string{sum, m.reason, "Full-size packets are fragmented, or refused to their sender."}
		finding.Remedy = fmt.Sprintf("Set the overlay's MTU to %d or less, or raise the underlay's to %d.", m.size-m.overhead(), m.largestPacket())
		d.warn(MTUMismatch, finding).ports[m.port] = true
	}
}

// narrowest returns a zero size if no full-size probe took one of the tunnel's ways from the address.
// A router's "too big" counts on any port: after the first, the sender's kernel holds the others back.
func (d *diagnosis) narrowest(e *endpoint, tunnel port.Port) narrowing {
	var least narrowing
	consider := func(w narrowing) {
		if w.size > 0 && (least.size == 0 || w.size < least.size) {
			least = w
		}
	}
	for _, l := range d.legsFrom[e] {
		p := l.Probe
		if !p.Padded() || p.Framed() || !d.Needed(path{Source: e, Destination: p.Destination, Port: tunnel}) {
			continue
		}
		consider(narrowing{size: int(e.Link.GetMtu()), reason: fmt.Sprintf("%s has MTU %d.", deviceOf(e), e.Link.GetMtu())})
		consider(narrowing{p.ReportedMTU(), fmt.Sprintf(`%s answers "too big" on the way from %s to %s.`,
			p.Trace.GetAtSource().GetErrorFrom(), e.Addr(), p.Destination.Addr()), d.blame[p]})
		if c := d.blame[p]; c != nil && p.Port == tunnel {
			consider(narrowing{size: c.sizeLimit, cause: c})
		}
	}
	return least
}
