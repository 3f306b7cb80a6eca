// Package simulation stands in for more hosts than a lab can hold. Its agents serve the real gRPC
// interface over TLS on loopback, and answer from a model of a network. They send no probe and
// wait for none, so they measure the coordinator and say nothing of a real run's length.
package simulation

import (
	"fmt"
	"slices"
)

// Version is the release that every simulated agent gives.
const Version = "simulated"

// The shape of the network.
const (
	// RackSize is how many nodes share a switch and a subnet. Routers join the racks.
	RackSize = 40
	// BondEvery says which nodes have an LACP bond over eth0 and eth1: those whose number it divides.
	BondEvery = 10
	// MostNodes fills 198.18.0.0/16, which RFC 2544 sets aside for benchmarks.
	MostNodes = 256 * RackSize
	// BlackHoleMTU is the largest packet that passes a BlackHole.
	BlackHoleMTU = 1400
)

// Network is nodes, numbered from zero, and what is wrong between them.
type Network struct {
	Nodes  int
	Faults []Fault
	// DropOuts is the agents that do not last the run.
	DropOuts DropOuts
}

// DropOuts is agents all over the racks that end their part in a run when they get an order.
type DropOuts struct {
	// OneIn picks the nodes whose number it divides. Zero picks none.
	OneIn int
	At    Order
	// Stall has them leave the order unanswered until the run's timeout, where they would hang up.
	Stall bool
}

// Includes reports whether a node drops out.
func (d DropOuts) Includes(node int) bool { return d.OneIn > 0 && node%d.OneIn == 0 }

// Order is a step of a run.
type Order string

// The steps at which an agent can drop out.
const (
	AtSweep Order = "sweep"
	AtTally Order = "tally"
	AtTrace Order = "trace"
)

// Fault is one thing that is wrong.
type Fault struct {
	Kind       Kind
	Node, Peer int
	Port       uint16 // for a Firewall; zero is every port
}

// Kind is a kind of fault.
type Kind string

// The kinds.
const (
	Firewall   Kind = "firewall"    // A rule on Node drops what comes to Port.
	DeadLink   Kind = "dead-link"   // Node's cable has carrier and carries nothing.
	PairBlock  Kind = "pair-block"  // The network drops IP from Node to Peer.
	RackBlock  Kind = "rack-block"  // The network drops IP from Node's rack to Peer's.
	RackCut    Kind = "rack-cut"    // Nothing enters or leaves Node's rack.
	LossySlave Kind = "lossy-slave" // Node's eth1 loses half of what it sends.
	LossyLink  Kind = "lossy-link"  // A fifth of what is sent to Node is lost.
	BlackHole  Kind = "black-hole"  // Large packets to and from Node vanish.
)

var kinds = []Kind{Firewall, DeadLink, PairBlock, RackBlock, RackCut, LossySlave, LossyLink, BlackHole}

// Name returns the name of a node.
func Name(node int) string { return fmt.Sprintf("sim%04d", node) }

func rackOf(node int) int    { return node / RackSize }
func isBonded(node int) bool { return node%BondEvery == 0 }

func (n Network) check() error {
	if n.Nodes < 1 || n.Nodes > MostNodes {
		return fmt.Errorf("%d nodes: want from 1 to %d", n.Nodes, MostNodes)
	}
	for _, f := range n.Faults {
		switch {
		case !slices.Contains(kinds, f.Kind):
			return fmt.Errorf("fault %+v: want one of the kinds %v", f, kinds)
		case min(f.Node, f.Peer) < 0 || max(f.Node, f.Peer) >= n.Nodes:
			return fmt.Errorf("fault %+v: want nodes from 0 to %d", f, n.Nodes-1)
		case f.Kind == LossySlave && !isBonded(f.Node):
			return fmt.Errorf("fault %+v: want a bonded node, a multiple of %d", f, BondEvery)
		}
	}
	return nil
}
