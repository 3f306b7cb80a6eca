// Package firewall names the rule that stopped a packet, by reading the host's rules: those of
// nftables, where iptables-nft, ufw and firewalld put theirs, and those of iptables-legacy. It changes nothing.
//
// A packet is known only in part, and some conditions depend on things that no ruleset shows. So
// a condition is true, false or undecided, and every way that the packet may have gone is followed.
// A rule is named only if no other could have done it.
package firewall

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Direction is which way a packet crosses this host's firewall.
type Direction int

// The directions.
const (
	Inbound  Direction = iota + 1 // For an address of this host.
	Outbound                      // From this host.
)

// Device is a network interface.
type Device struct {
	Index int
	Name  string
}

// Packet is a probe or its answer.
type Packet struct {
	Direction Direction
	// Protocol says which probe it is. ICMP means an echo of the addresses' IP version.
	Protocol pb.Protocol
	// Source and Destination are as in this packet's own header. A protocol without ports has zeros.
	Source, Destination netip.AddrPort
	// Answer is unspecified for the probe itself, which opens a connection. ACCEPT and RESET answer
	// a probe that crossed this firewall the other way.
	Answer pb.AnswerKind
	// FollowUp says that it is no SYN, but an acknowledgement in a connection that one has opened.
	FollowUp bool
	// Devices runs from the cable up to the IP interface: eth1, bond0, bond0.100.
	Devices []Device
	// Length is that of the IP packet, or zero if it is not known.
	Length int
	// NodePort says that its port stands for those which Kubernetes gives to Services.
	NodePort bool

	// The rest is for packets that this package supposes.
	redirected bool // Its destination has just been rewritten.
	forwarded  bool // It comes in, and leaves by out, which is zero if it is not known.
	out        Device
	original   netip.AddrPort // The destination that it had before, if that is known.
	resolution resolution
	open       openBits
}

// openBits is what a packet leaves open, so as to stand for many: the last bits of its addresses, and its ports.
type openBits struct {
	source, destination int
	ports               bool
}

func (r *Ruleset) trace(packet Packet) *pb.FirewallMatch {
	if !packet.isTraceable() {
		return &pb.FirewallMatch{Doubt: "rules cannot be traced for this kind of packet"}
	}
	return r.walk(packet, r.startOf(packet)).conclude()
}

// startOf returns the paths on which a packet begins, with what its connection's first has left behind.
func (r *Ruleset) startOf(packet Packet) paths {
	if !packet.isEstablished() {
		return paths{{}}
	}
	start := r.walk(packet.request(), paths{{}}).connection()
	if packet.FollowUp {
		return r.afterAnswer(packet, start)
	}
	return start
}

func (r *Ruleset) refusesFirst(packet Packet) *pb.FirewallMatch {
	if !packet.isTraceable() {
		return nil
	}
	w := r.walk(packet, paths{{}})
	if w.abandoned || len(w.passed) > 0 || !w.surelyTracks() || slices.ContainsFunc(w.stops, stop.redirects) {
		return nil
	}
	return w.conclude()
}
