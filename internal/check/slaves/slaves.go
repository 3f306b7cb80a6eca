package slaves

import "github.com/probemesh/probemesh/internal/check"

// Check exercises and judges every slave.
var Check = check.Check{
	Plan: plan,
	Rules: []check.Rule{
		{Rank: check.BondState, Find: slavesDown},
		{Rank: check.BondState, Find: lacpFaults},
		{Rank: check.BondState, Find: bondSettings},
		{Rank: check.SlaveLoss, Find: lossySlaves},
		{Rank: check.SlaveMTU, Find: narrowSlaves},
		{Rank: check.Coverage, Find: unverifiedSlaves},
	},
	Caveats: idleNamedSlave,
}
