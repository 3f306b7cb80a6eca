package causes

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	strayMAC  = "02:00:5e:77:00:01"
	nobodyMAC = "02:00:5e:77:00:02"
)

var addressKinds = []kind{
	onHost("address: missing", anywhere, func(w *network, p path) *fault {
		if !w.scoped || p.from.aliased {
			return nil
		}
		return &fault{
			plant: func() { p.from.link().RemoveAddress(p.from.address(p.family) + p.family.subnetLength()) },
			want:  at(p.from, "address-missing"),
		}
	}),
	onHost("address: also on a stray machine", anywhere, func(w *network, p path) *fault {
		if w.guarded { // Such ports would not let a stray machine use the address.
			return nil
		}
		address := p.from.address(p.family)
		var stray *lab.Host
		return &fault{
			detail: address,
			plant: func() {
				stray = w.NewHost("stray")
				nic := stray.Plug("eth0", p.from.rack.Switch)
				nic.SetMAC(strayMAC)
				nic.SetMTU(w.mtu)
				nic.AddAddress(address + p.family.subnetLength())
				if w.routed() {
					stray.SetRoute(lab.Route{To: p.family.everywhere(), Via: p.family.gateway(p.from.rack.number)})
				}
			},
			present: func() bool { return holds(stray, address) },
			want:    at(p.from, "address-duplicate").saying(strayMAC),
		}
	}),
	onPair("address: on two nodes", beside, func(_ *network, p path) *fault {
		address := p.from.address(p.family)
		return &fault{
			detail:  address,
			plant:   func() { p.to.link().AddAddress(address + p.family.subnetLength()) },
			present: func() bool { return holds(p.to.Host, address) },
			want:    expectation{codes: []string{"address-duplicate"}, nodes: names(p.from, p.to), text: address},
		}
	}),
	onPair("address: one MAC on two nodes", beside, func(w *network, p path) *fault {
		return &fault{
			plant: func() {
				for _, device := range p.to.devices() {
					p.to.Link(device).SetMAC(p.from.link().MAC())
				}
				w.forgetNeighbors() // As if the clone had always had it.
			},
			want: expectation{codes: []string{"mac-duplicate"}, nodes: names(p.from, p.to), named: names(p.from, p.to)},
		}
	}),
	onHost("address: prefix too long", anywhere, func(w *network, p path) *fault {
		if w.routed() { // The gateway would be off the link, so the route could not be set.
			return nil
		}
		return wrongPrefix(w, p, p.family.choose("/28", "/124"))
	}),
	onHost("address: prefix too short", awayFrom, func(w *network, p path) *fault {
		return wrongPrefix(w, p, p.family.choose("/16", "/48"))
	}),
	onHost("neighbor: wrong MAC for a peer", beside, func(_ *network, p path) *fault {
		return wrongNeighbor(p, p.to.address(p.family))
	}),
	onHost("neighbor: wrong MAC for the gateway", awayFrom, func(_ *network, p path) *fault {
		return wrongNeighbor(p, p.family.gateway(p.from.rack.number))
	}),
	onHost("NAT: on the router", awayFrom, func(_ *network, p path) *fault {
		rule := fmt.Sprintf("%s saddr %s masquerade", p.family, p.from.address(p.family))
		return translated(p, rule, func() { translate(p.from.rack.router, rule) })
	}),
	onHost("NAT: on the host", anywhere, func(_ *network, p path) *fault {
		p.family = v4
		egress := v4.address(p.from.rack.number, 210)
		rule := fmt.Sprintf("%s saddr %s snat %[1]s to %[3]s", v4, p.from.address(v4), egress)
		return translated(p, rule, func() {
			p.from.link().AddAddress(egress + "/32")
			translate(p.from.Host, rule)
		})
	}),
}

func holds(h *lab.Host, address string) bool {
	held, err := h.Netlink.AddrList(nil, 0)
	return err == nil && slices.ContainsFunc(held, func(a netlink.Addr) bool { return a.IP.String() == address })
}

func wrongPrefix(w *network, p path, length string) *fault {
	if p.from.aliased {
		return nil
	}
	address := p.from.address(p.family)
	return &fault{
		detail: address + length,
		plant: func() {
			p.from.link().RemoveAddress(address + p.family.subnetLength())
			p.from.link().AddAddress(address + length)
			w.setDefaultRoutes(p.from)
		},
		want: atInterface(p.from, "prefix-mismatch"),
	}
}

func wrongNeighbor(p path, address string) *fault {
	return &fault{
		detail: address,
		plant:  func() { p.from.link().SetNeighbor(address, nobodyMAC) },
		want:   at(p.from, "neighbor-stale").saying(nobodyMAC),
	}
}

func translated(p path, rule string, plant func()) *fault {
	return &fault{detail: rule, plant: plant, shows: p.datagram(0), want: at(p.from, "source-mismatch")}
}
