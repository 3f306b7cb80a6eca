package topology

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var modeNames = map[pb.BondMode]string{
	pb.BondMode_BOND_MODE_UNSPECIFIED:   "an unknown mode",
	pb.BondMode_BOND_MODE_BALANCE_RR:    "balance-rr",
	pb.BondMode_BOND_MODE_ACTIVE_BACKUP: "active-backup",
	pb.BondMode_BOND_MODE_BALANCE_XOR:   "balance-xor",
	pb.BondMode_BOND_MODE_BROADCAST:     "broadcast",
	pb.BondMode_BOND_MODE_LACP:          "802.3ad",
	pb.BondMode_BOND_MODE_BALANCE_TLB:   "balance-tlb",
	pb.BondMode_BOND_MODE_BALANCE_ALB:   "balance-alb",
}

// ModeName returns the bonding driver's word for a mode.
func ModeName(mode pb.BondMode) string { return modeNames[mode] }

// The bits of an LACP port state (IEEE 802.1AX 6.4.2.3) that matter to diagnosis.
const (
	LACPDistributing = 1 << 5
	// LACPDefaulted says that no partner has been heard.
	LACPDefaulted = 1 << 6
)

var lacpBits = []string{"active", "fast", "aggregating", "in sync", "collecting", "distributing", "defaulted", "expired"}

// LACPState spells out a port state.
func LACPState(state uint32) string {
	var names []string
	for bit, name := range lacpBits {
		if state&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "no flags"
	}
	return strings.Join(names, ", ")
}
