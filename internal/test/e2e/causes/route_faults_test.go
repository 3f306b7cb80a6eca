package causes

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var routeKinds = []kind{
	onHost("route: discards", anywhere, func(w *network, p path) *fault {
		route := lab.Route{To: p.peerOrItsRack(w), Type: pick(w.dice, unix.RTN_BLACKHOLE, unix.RTN_UNREACHABLE, unix.RTN_PROHIBIT)}
		return wrongRoute(p, route, at(p.from, "route-conflict"))
	}),
	onHost("route: missing", awayFrom, func(_ *network, p path) *fault {
		return &fault{
			plant: func() {
				p.from.RemoveRoute(lab.Route{To: p.family.everywhere(), Via: p.family.gateway(p.from.rack.number)})
			},
			want: at(p.from, "route-conflict"),
		}
	}),
	onHost("route: gateway that is not there", awayFrom, func(w *network, p path) *fault {
		route := lab.Route{To: pick(w.dice, p.family.everywhere(), p.peerOrItsRack(w)), Via: p.family.address(p.from.rack.number, 253)}
		return wrongRoute(p, route, at(p.from, "route-conflict"))
	}),
	onHost("route: wrong uplink", anywhere, func(w *network, p path) *fault {
		p.family = v4
		want := at(p.from, "route-conflict")
		if w.rpFilter == 1 { // The same route then makes the host discard what the peer sends.
			want.codes = append(want.codes, "reverse-path-filter")
		}
		return wrongRoute(p, lab.Route{To: p.peerOrItsRack(w), Via: lab.Mgmt(254)}, want)
	}),
	onHost("route: container network overlaps", anywhere, func(w *network, p path) *fault {
		const bridge = "br-5d0c9e1f7a42"
		p.family = v4
		overlap := v4.address(p.to.rack.number, 16*p.to.number+14) + "/28"
		if p.from.rack != p.to.rack && w.oneIn(2) {
			overlap = v4.address(p.to.rack.number, 250) + "/24"
		}
		return &fault{
			detail: overlap,
			plant:  func() { p.from.AddVeth("veth90ab3d1", "container0").Join(p.from.AddBridge(bridge, overlap)) },
			shows:  p,
			want:   expectation{codes: []string{"route-conflict"}, nodes: names(p.from), interfaces: []string{bridge}},
		}
	}),
	// The detour works, and is harmless but for the filter. Either could be put right.
	onHost("route: detour under strict rp_filter", anywhere, func(w *network, p path) *fault {
		if w.rpFilter == 1 { // The peer would discard too.
			return nil
		}
		p.family = v4
		return &fault{
			plant: func() {
				p.from.SetRoute(lab.Route{To: p.to.address(v4) + "/32", Via: lab.Mgmt(p.to.number)})
				p.from.Sysctl("net.ipv4.conf.all.rp_filter", "1")
			},
			shows: p.reversed(),
			want:  at(p.from, "reverse-path-filter", "route-conflict").saying("rp_filter"),
		}
	}),
}

// peerOrItsRack returns a prefix that holds the destination and not the source.
func (p path) peerOrItsRack(w *network) string {
	if p.from.rack != p.to.rack && w.oneIn(2) {
		return p.family.subnet(p.to.rack.number)
	}
	return p.to.address(p.family) + p.family.hostLength()
}

func wrongRoute(p path, route lab.Route, want expectation) *fault {
	return &fault{
		detail: fmt.Sprintf("to %s via %q type %d", route.To, route.Via, route.Type),
		plant:  func() { p.from.SetRoute(route) },
		shows:  p,
		want:   want,
	}
}
