package firewall

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// The priorities at which the kernel does work of its own.
const (
	conntrackPriority      = -200
	destinationNATPriority = -100
	sourceNATPriority      = 100
)

// stage is a base chain that a packet crosses.
type stage struct {
	*rules.Chain
	device Device // The input or output interface as the chain sees it. Zero if it is not known.
}

// stages returns the base chains in a packet's way, in order.
func (r *Ruleset) stages(p Packet) []stage {
	var top Device
	var onDevices []stage
	for _, device := range p.Devices {
		top = device
		if p.Direction == Inbound {
			onDevices = append(onDevices, r.hooked(p, rules.Ingress, device)...)
		} else {
			onDevices = append(r.hooked(p, rules.Egress, device), onDevices...)
		}
	}
	first, second := rules.Prerouting, rules.Input
	if p.Direction == Outbound {
		first, second = rules.Output, rules.Postrouting
	} else if p.forwarded {
		second = rules.Forward
	}
	early := r.hooked(p, first, top)
	if p.redirected {
		early = slices.DeleteFunc(early, func(s stage) bool { return s.priority() <= destinationNATPriority })
	}
	switch {
	case p.Direction == Outbound:
		return slices.Concat(early, r.hooked(p, second, top), onDevices)
	case p.redirected:
		return slices.Concat(early, r.hooked(p, second, top))
	case p.out != Device{}:
		return slices.Concat(onDevices, early, r.hooked(p, second, top), r.hooked(p, rules.Postrouting, top), r.hooked(p, rules.Egress, p.out))
	default:
		return slices.Concat(onDevices, early, r.hooked(p, second, top))
	}
}

func (p Packet) meets(family rules.Family) bool {
	if p.isARP() {
		return family == rules.ARP || family == rules.Netdev
	}
	return family == p.version() || family == rules.Inet || family == rules.Netdev
}

func (r *Ruleset) hooked(p Packet, hook rules.Hook, device Device) []stage {
	var chains []*rules.Chain
	for _, table := range r.tables {
		if !p.meets(table.Family) {
			continue
		}
		for _, chain := range table.BaseChains {
			if chain.Base.Hook == hook && (stage{chain, device}).seesDevice() {
				chains = append(chains, chain)
			}
		}
	}
	// Of two chains with one priority, the kernel runs the newer first. A dump does not date chains
	// of different tables, so the newer table has to do. If both drop, either is a cause.
	slices.Reverse(chains)
	slices.SortStableFunc(chains, func(a, b *rules.Chain) int {
		return cmp.Or(cmp.Compare(stage{a, device}.priority(), stage{b, device}.priority()), cmp.Compare(a.Base.Priority, b.Base.Priority))
	})
	stages := make([]stage, len(chains))
	for i, chain := range chains {
		stages[i] = stage{chain, device}
	}
	return stages
}

func (s stage) isOnDevice() bool { return s.Base.Hook == rules.Ingress || s.Base.Hook == rules.Egress }

func (s stage) seesDevice() bool {
	return !s.isOnDevice() || slices.ContainsFunc(s.Base.Devices, func(name string) bool {
		prefix, wild := strings.CutSuffix(name, "*")
		return name == s.device.Name || wild && strings.HasPrefix(s.device.Name, prefix)
	})
}

// priority returns when the chain runs. The NAT engine runs all nat chains of a hook at its own
// priority, and theirs only orders them among themselves.
func (s stage) priority() int32 {
	switch {
	case !s.Base.NAT:
		return s.Base.Priority
	case s.isFirstIPHook():
		return destinationNATPriority
	default:
		return sourceNATPriority
	}
}

func (s stage) isFirstIPHook() bool {
	return s.Base.Hook == rules.Prerouting || s.Base.Hook == rules.Output
}

// translation returns the bit of a connection's status that a nat chain of this stage can set.
func (s stage) translation() uint32 {
	if s.isFirstIPHook() {
		return rules.StatusDNAT
	}
	return rules.StatusSNAT
}

// followsConntrack tells whether the packet has been matched to its connection by now.
func (s stage) followsConntrack() truth {
	switch {
	case s.Base.Hook == rules.Ingress, s.isFirstIPHook() && s.priority() < conntrackPriority:
		return no
	case s.isFirstIPHook() && s.priority() == conntrackPriority:
		return maybe
	default:
		return yes
	}
}
