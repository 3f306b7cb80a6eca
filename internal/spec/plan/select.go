package plan

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// endpoint is an address that may be checked.
type endpoint struct {
	topology.Address
	// held is the address on the link. Behind one-to-one NAT the other becomes public, once that is chosen.
	held, public netip.Addr
	uplinks      []*pb.Link // by which it is routed, if its own link leads nowhere
	host         *node
	member       *roster.Member
	profile      profile
	destinations []*endpoint
	paired       bool
	network      string
	position     uint32
}

func (e *endpoint) proto() *pb.Endpoint {
	message := &pb.Endpoint{Node: e.host.GetName(), Interface: e.Link.GetName(), Prefix: e.String(), Network: e.network}
	if e.public.IsValid() {
		message.Prefix, message.PrivateAddress = netip.PrefixFrom(e.public, e.public.BitLen()).String(), e.held.String()
	}
	return message
}

func (e *endpoint) inVRF() bool { return e.host.VRF(e.Link) != nil }

// sendsBy reports whether a link is the address's own way out.
func (e *endpoint) sendsBy(name string) bool {
	return name == e.Link.GetName() || slices.Contains(e.uplinks, e.host.Link(name))
}

func (e *endpoint) onLinkWith(other *endpoint) bool { return topology.OnLink(e.Prefix, other.Prefix) }

func (e *endpoint) declared() bool {
	return e.public.IsValid() || slices.Contains(e.member.Declared, e.held)
}

// besideDeclared reports whether the host has a declared address in this one's subnet, and this is another.
func (e *endpoint) besideDeclared() bool {
	return !e.declared() && slices.ContainsFunc(e.host.Addresses, func(other topology.Address) bool {
		return slices.Contains(e.member.Declared, other.Addr()) && other.Usable() && topology.OnLink(other.Prefix, e.Prefix)
	})
}

// Draft picks the addresses to check. It fails if the scope names an interface that is nowhere, or its sample is too large.
func (p *Policy) Draft() (*Draft, error) {
	d := &Draft{policy: p, parties: partiesOf(p.Rules)}
	for _, member := range p.Members {
		if member.GetHost() == nil {
			continue
		}
		host := &node{Host: topology.NewHost(member.GetHost()), member: member, index: len(d.nodes), isReceived: map[*asked]bool{}}
		d.nodes = append(d.nodes, host)
		var own []*endpoint
		for _, address := range host.Addresses {
			e := &endpoint{Address: address, held: address.Addr(), host: host, member: member}
			if address.Global() || (d.names(host, address.Link) || e.declared()) && onlyLinkLocal(host, address) {
				own = append(own, e)
			}
		}
		assignPublic(own)
		d.endpoints = append(d.endpoints, own...)
	}
	if err := checkInterfaces(d.nodes, p.Scope); err != nil {
		return nil, err
	}
	holdersOf := each.Index(d.endpoints, func(e *endpoint) netip.Addr { return e.Addr() })
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_INTERNAL_DEVICE, func(e *endpoint) bool { return d.isInternal(e, holdersOf[e.Addr()]) })
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_NOT_SELECTED, func(e *endpoint) bool { return !d.selects(e) })
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_UNUSABLE, func(e *endpoint) bool { return !e.Usable() })
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_VIRTUAL, func(e *endpoint) bool {
		return !e.declared() && (slices.Contains(p.vips, e.Addr()) || isServiceAddress(e, holdersOf[e.Addr()]))
	})
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_EXCLUDED,
		func(e *endpoint) bool { return contains(p.excluded, e.Addr()) && !d.names(e.host, e.Link) })
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_NOT_DECLARED, (*endpoint).besideDeclared)
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_NOT_DECLARED, d.outsideCluster())
	d.excludeUnused()
	for _, e := range d.endpoints {
		e.translate()
	}

	// An address that several hosts hold is private to each, unless a host with an address of its
	// own is on that subnet. Then it is a duplicate, and its paths show the harm.
	holders := each.Index(d.endpoints, func(e *endpoint) netip.Addr { return e.Addr() })
	shared := func(e *endpoint) bool {
		return slices.ContainsFunc(holders[e.Addr()], func(other *endpoint) bool { return other.host != e.host })
	}
	d.exclude(pb.ExclusionReason_EXCLUSION_REASON_SHARED, func(e *endpoint) bool {
		return shared(e) && !slices.ContainsFunc(d.endpoints, func(other *endpoint) bool {
			return other.host != e.host && e.onLinkWith(other) && !shared(other)
		})
	})
	for _, e := range d.endpoints {
		e.host.endpoints = append(e.host.endpoints, e)
	}
	if err := d.choosePeers(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Draft) choosePeers() (err error) {
	if d.policy.Sample > 0 {
		if d.sample, err = d.newSample(); err != nil {
			return err
		}
	}
	for _, n := range d.nodes {
		if n.peers = d.nodes; d.sample != nil {
			n.peers = d.sample.peersOf[n]
		}
	}
	return nil
}

func (d *Draft) exclude(reason pb.ExclusionReason, excluded func(*endpoint) bool) {
	d.endpoints = each.Where(d.endpoints, func(e *endpoint) bool {
		if !excluded(e) {
			return true
		}
		d.exclusions = append(d.exclusions, &pb.Exclusion{Endpoint: e.proto(), Reason: reason})
		return false
	})
}

// onlyLinkLocal accepts IPv4 alone: an IPv6 link-local address is no address without its zone.
func onlyLinkLocal(host *node, address topology.Address) bool {
	return address.Addr().Is4() && address.Addr().IsLinkLocalUnicast() &&
		!slices.ContainsFunc(host.Addresses, func(other topology.Address) bool { return other.Link == address.Link && other.Global() })
}

// interfacesOn returns the names that the scope keeps a host to, if any.
func (d *Draft) interfacesOn(host *node) []string {
	if pair := d.policy.Pair; pair.GetSourceInterface() != "" && pair.GetSource() == host.GetName() {
		return []string{pair.GetSourceInterface()}
	}
	return d.policy.Interfaces
}

// names reports whether the scope names a link. A device with no address of its own, such as a
// slave, stands for the ones above it.
func (d *Draft) names(host *node, link *pb.Link) bool {
	return slices.ContainsFunc(d.interfacesOn(host), func(name string) bool {
		addressed := slices.ContainsFunc(host.Addresses, func(a topology.Address) bool { return a.Link.GetName() == name && a.Global() })
		return link.GetName() == name || !addressed && host.Stack(link).Has(name)
	})
}

func (d *Draft) selects(e *endpoint) bool {
	if len(d.interfacesOn(e.host)) > 0 && !d.names(e.host, e.Link) {
		return false
	}
	return d.policy.Keeps(e.member, e.Addr()) || e.public.IsValid() && d.policy.Keeps(e.member, e.public)
}

func checkInterfaces(hosts []*node, scope *Scope) error {
	for _, name := range scope.Interfaces {
		if len(hosts) > 0 && !slices.ContainsFunc(hosts, func(host *node) bool { return host.Link(name) != nil }) {
			return fmt.Errorf("no node has an interface %q; `probemeshctl nodes` lists them", name)
		}
	}
	for _, host := range hosts {
		if name := scope.Pair.GetSourceInterface(); name != "" && host.GetName() == scope.Pair.GetSource() && host.Link(name) == nil {
			uplinks := each.Where(host.GetLinks(), func(link *pb.Link) bool { return host.Reach(link) != topology.Internal })
			return fmt.Errorf("%s has no interface %q; name one of %s", host.GetName(), name, words.List(each.Map(uplinks, (*pb.Link).GetName)))
		}
	}
	return nil
}
