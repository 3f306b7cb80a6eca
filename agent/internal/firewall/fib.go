package firewall

import (
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// isConfined reports whether a look-up considers only the packet's own interface.
func isConfined(lookup rules.FIB) bool { return lookup.Has(unix.NFTA_FIB_F_IIF | unix.NFTA_FIB_F_OIF) }

// fib answers a route look-up. Of the packet's addresses, one is this host's and one is a peer's.
func (w *walk) fib(lookup rules.FIB) bits {
	switch plainType := lookup.Result == unix.NFT_FIB_RESULT_ADDRTYPE && !isConfined(lookup) && !lookup.Has(unix.NFTA_FIB_F_PRESENT); {
	case w.packet.forwarded && plainType:
		return hostOrder(unix.RTN_UNICAST, 0)
	case w.packet.forwarded, w.packet.resolution != 0:
		return unknown(lookup.Size())
	}
	addr, isOwn := w.packet.Destination.Addr(), w.packet.Direction == Inbound
	if lookup.Has(unix.NFTA_FIB_F_SADDR) {
		addr, isOwn = w.packet.Source.Addr(), !isOwn
	}
	routes, device := w.ruleset.routes, 0
	if isConfined(lookup) {
		device = w.stage.device.Index
		if routes() == nil || device == 0 || lookup.Has(unix.NFTA_FIB_F_IIF) != (w.packet.Direction == Inbound) {
			return unknown(lookup.Size())
		}
	}

	if lookup.Result == unix.NFT_FIB_RESULT_ADDRTYPE {
		switch {
		case lookup.Has(unix.NFTA_FIB_F_PRESENT):
			return unknown(lookup.Size())
		case isOwn && (device == 0 || routes().holds(addr, device)):
			return hostOrder(unix.RTN_LOCAL, 0)
		default:
			return hostOrder(unix.RTN_UNICAST, 0)
		}
	}
	switch reaches := routes().reaches(addr, device); {
	case isOwn || reaches == maybe:
		return unknown(lookup.Size())
	case reaches == no:
		return exactly().resized(lookup.Size())
	case lookup.Has(unix.NFTA_FIB_F_PRESENT):
		return exactly(1).resized(lookup.Size())
	case device == 0:
		return unknown(lookup.Size())
	case lookup.Result == unix.NFT_FIB_RESULT_OIFNAME:
		return w.deviceName(w.packet.Direction)
	default:
		return w.deviceIndex(w.packet.Direction)
	}
}
