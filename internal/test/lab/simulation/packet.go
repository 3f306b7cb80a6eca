package simulation

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// packet is a probe or its answer.
type packet struct {
	from, to   int
	port       port.Port
	sourcePort uint32
	serial     uint32 // tells the packets of a flow apart, for chance to act on
	size       uint32
	pinnedTo   string // the device that it is put on as a frame, past the routes and ARP
}

// trip is how far a packet got.
type trip struct {
	packet
	left, arrived bool
}

// fate is what became of a probe.
type fate struct {
	request, answer trip
	rule            *pb.FirewallMatch // that dropped the request
}

func (n Network) probe(p packet) fate {
	f := fate{request: n.carry(p)}
	if f.request.arrived {
		f.rule = n.ruleAgainst(p)
	}
	if f.admitted() && !p.port.IsOneWay() {
		f.answer = n.carry(packet{from: p.to, to: p.from, port: p.port, sourcePort: p.sourcePort, serial: p.serial})
	}
	return f
}

func (f fate) admitted() bool { return f.request.arrived && f.rule == nil }

// outcome is what the sender can tell. A TCP port that nothing holds answers with a reset.
func (f fate) outcome(held bool) pb.Outcome {
	switch {
	case f.request.port.IsOneWay():
		return pb.Outcome_OUTCOME_SENT
	case !f.answer.arrived:
		return pb.Outcome_OUTCOME_TIMEOUT
	case f.request.port.IsTCP() && !held:
		return pb.Outcome_OUTCOME_REFUSED
	default:
		return pb.Outcome_OUTCOME_ANSWERED
	}
}

// roundTrip is in microseconds: longer between racks, and different for each pair.
func (f fate) roundTrip() uint32 {
	p := f.request.packet
	if !f.answer.arrived {
		return 0
	}
	jitter := mix(uint32(p.from), uint32(p.to)) % 100
	if rackOf(p.from) == rackOf(p.to) {
		return 80 + jitter
	}
	return 250 + jitter
}

func (n Network) carry(p packet) trip {
	t := trip{packet: p, left: p.pinnedTo != "" || n.resolves(p.from, p.to)}
	t.arrived = t.left && !slices.ContainsFunc(n.Faults, p.lostTo)
	return t
}

// resolves reports whether a node gets an answer to ARP for its next hop to another.
func (n Network) resolves(from, to int) bool {
	return !slices.ContainsFunc(n.Faults, func(f Fault) bool {
		return f.Kind == DeadLink && (f.Node == from || f.Node == to && rackOf(from) == rackOf(to))
	})
}

func (p packet) lostTo(f Fault) bool {
	touches := f.Node == p.from || f.Node == p.to
	switch f.Kind {
	case DeadLink:
		return touches
	case PairBlock:
		return f.Node == p.from && f.Peer == p.to
	case RackBlock:
		return rackOf(f.Node) == rackOf(p.from) && rackOf(f.Peer) == rackOf(p.to)
	case RackCut:
		return (rackOf(f.Node) == rackOf(p.from)) != (rackOf(f.Node) == rackOf(p.to))
	case LossySlave:
		return f.Node == p.from && p.slaveAt(p.from) == slaves[1] && mix(p.serial, p.sourcePort, uint32(p.to))%2 == 0
	case LossyLink:
		return f.Node == p.to && mix(p.serial, p.sourcePort, uint32(p.from))%5 == 0
	case BlackHole:
		return touches && p.size > BlackHoleMTU
	default:
		return false
	}
}

func (n Network) ruleAgainst(p packet) *pb.FirewallMatch {
	for _, f := range n.Faults {
		if f.Kind != Firewall || f.Node != p.to || f.Port != 0 && f.Port != p.port.Number {
			continue
		}
		match := &pb.FirewallMatch{Action: pb.FirewallAction_FIREWALL_ACTION_DROP, Manager: pb.FirewallManager_FIREWALL_MANAGER_NFTABLES,
			Family: "inet", Table: "filter", Chain: "input", Handle: 4 + uint32(f.Port), Rule: "ct state new drop"}
		if f.Port != 0 {
			match.Rule = fmt.Sprintf("th dport %d drop", f.Port)
		}
		return match
	}
	return nil
}

// slaveAt returns the slave that the packet crosses at one of its ends, by the bond's hash or the switch's.
func (p packet) slaveAt(node int) string {
	if node == p.from && p.pinnedTo != "" {
		return p.pinnedTo
	}
	return slaves[mix(uint32(node), uint32(p.from), uint32(p.to), uint32(p.port.Number), p.sourcePort)%uint32(len(slaves))]
}

// mix is a hash that is the same in every run.
func mix(values ...uint32) uint32 {
	const golden = 0x9e3779b97f4a7c15
	var sum uint64
	for _, v := range values {
		sum = (sum + uint64(v) + 1) * golden
		sum ^= sum >> 29
	}
	return uint32(sum * golden >> 32)
}
