package topology

import (
	"regexp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Reach says whether a device leads to the network between hosts.
type Reach int

const (
	// Internal devices serve containers, overlays or the host itself.
	Internal Reach = iota
	// Doubtful devices look the same as an uplink and as a container network: a bridge over
	// virtual cables alone. Only their neighbours can tell.
	Doubtful
	// Uplink devices are cabled to the network, or stand on one that is.
	Uplink
)

// containerNames settles only what a device's kind leaves open: a pod's virtual cable looks just
// like the one by which a host that is itself a container is plugged in.
var containerNames = regexp.MustCompile(`^(docker|cni|cbr|kube-|podman|virbr|lxc|lxd|incus|cali|cilium|weave|flannel|ovn-k8s-|antrea-|nomad|br-int$|tun0$|ovn0$|br-[0-9a-f]{12}$|veth.{6})`)

// deepestStack ends the descent in a description whose links form a loop.
const deepestStack = 8

// IsCabled reports whether a link is the end of a cable to a switch.
func (h *Host) IsCabled(link *pb.Link) bool {
	if link.GetKind() != pb.LinkKind_LINK_KIND_VETH {
		return link.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE
	}
	return link.GetSlave() != nil || !h.hasHardware && link.GetParent() == 0 && !containerNames.MatchString(link.GetName())
}

// Reach classifies a link by what it is and what it stands on.
func (h *Host) Reach(link *pb.Link) Reach { return h.reach(link, deepestStack) }

func (h *Host) reach(link *pb.Link, depth int) Reach {
	named := containerNames.MatchString(link.GetName())
	switch kind := link.GetKind(); {
	case depth == 0:
		return Internal
	case h.IsCabled(link), kind == pb.LinkKind_LINK_KIND_BOND, kind == pb.LinkKind_LINK_KIND_TEAM:
		return Uplink
	case kind == pb.LinkKind_LINK_KIND_VLAN, kind == pb.LinkKind_LINK_KIND_MACVLAN:
		if link.GetParent() == 0 { // It was handed in from another namespace.
			return Uplink
		}
		return h.reach(h.LinkAt(link.GetParent()), depth-1)
	case kind == pb.LinkKind_LINK_KIND_OPEN_VSWITCH && named:
		return Internal
	case kind == pb.LinkKind_LINK_KIND_BRIDGE, kind == pb.LinkKind_LINK_KIND_OPEN_VSWITCH:
		ports := h.uplinkPorts(link, depth)
		switch {
		case slices.ContainsFunc(ports, func(port *pb.Link) bool { return port.GetKind() != pb.LinkKind_LINK_KIND_VETH }):
			return Uplink
		case named:
			return Internal
		default:
			return Doubtful
		}
	case kind == pb.LinkKind_LINK_KIND_VETH && !named:
		return Doubtful
	default:
		return Internal
	}
}

// uplinkPorts returns the ports by which a bridge reaches the network.
//
// Netlink shows every port of Open vSwitch under one datapath, and not under its bridge. A bridge
// takes the MAC of its uplink, which narrows them down.
func (h *Host) uplinkPorts(bridge *pb.Link, depth int) []*pb.Link {
	ports := h.Members(bridge)
	if bridge.GetKind() == pb.LinkKind_LINK_KIND_OPEN_VSWITCH {
		ports = nil
		for _, link := range h.GetLinks() {
			inDatapath := h.LinkAt(link.GetMaster()).GetKind() == pb.LinkKind_LINK_KIND_OPEN_VSWITCH
			if inDatapath && link.GetKind() != pb.LinkKind_LINK_KIND_OPEN_VSWITCH {
				ports = append(ports, link)
			}
		}
	}
	ports = slices.DeleteFunc(slices.Clone(ports), func(port *pb.Link) bool { return h.reach(port, depth-1) != Uplink })
	for _, port := range ports {
		// A bare card may be one member of a bond that Open vSwitch has made.
		bare := port.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE || port.GetKind() == pb.LinkKind_LINK_KIND_VETH
		if port.GetMac() == bridge.GetMac() && !bare {
			return []*pb.Link{port}
		}
	}
	return ports
}

// Stack is what lies between a device and the cables.
type Stack struct {
	// Links runs from the device down to its bond or cabled device, or as far as can be told.
	Links []*pb.Link
	// VLANs are the tags that VLAN devices add, outermost first.
	VLANs []*pb.Vlan
	// Bond is the kernel bond at the bottom, if there is one, and Slaves are its slaves.
	Bond   *pb.Link
	Slaves []*pb.Link
	// Opaque is the members of a team, or the several uplinks of an Open vSwitch bridge. User
	// space decides which of them may carry a frame, so none can safely be put on one.
	Opaque []*pb.Link
}

// Stack descends from a link.
func (h *Host) Stack(link *pb.Link) Stack {
	var stack Stack
	for link != nil && len(stack.Links) < deepestStack {
		stack.Links = append(stack.Links, link)
		var lower *pb.Link
		switch link.GetKind() {
		case pb.LinkKind_LINK_KIND_VLAN:
			stack.VLANs, lower = slices.Insert(stack.VLANs, 0, link.GetVlan()), h.LinkAt(link.GetParent())
		case pb.LinkKind_LINK_KIND_MACVLAN:
			lower = h.LinkAt(link.GetParent())
		case pb.LinkKind_LINK_KIND_BOND:
			stack.Bond, stack.Slaves = link, h.Members(link)
		case pb.LinkKind_LINK_KIND_TEAM:
			stack.Opaque = h.Members(link)
		case pb.LinkKind_LINK_KIND_BRIDGE, pb.LinkKind_LINK_KIND_OPEN_VSWITCH:
			ports := h.uplinkPorts(link, deepestStack)
			if len(ports) == 1 {
				lower = ports[0]
			} else if link.GetKind() == pb.LinkKind_LINK_KIND_OPEN_VSWITCH {
				stack.Opaque = ports
			}
		default:
		}
		link = lower
	}
	return stack
}

// Bottom returns the lowest link of the stack, or nil if it is empty.
func (s Stack) Bottom() *pb.Link {
	if len(s.Links) == 0 {
		return nil
	}
	return s.Links[len(s.Links)-1]
}

// Has reports whether a link or slave of the stack has the name.
func (s Stack) Has(name string) bool {
	named := func(link *pb.Link) bool { return link.GetName() == name }
	return slices.ContainsFunc(s.Links, named) || slices.ContainsFunc(s.Slaves, named)
}

// SlavesAmong returns the names of the stack's slaves that are among names.
func (s Stack) SlavesAmong(names []string) []string {
	var found []string
	for _, slave := range s.Slaves {
		if slices.Contains(names, slave.GetName()) {
			found = append(found, slave.GetName())
		}
	}
	return found
}

// OwnMACs reports whether each slave sends under a MAC of its own, as in balance-tlb and balance-alb.
func (s Stack) OwnMACs() bool {
	mode := s.Bond.GetBond().GetMode()
	return mode == pb.BondMode_BOND_MODE_BALANCE_TLB || mode == pb.BondMode_BOND_MODE_BALANCE_ALB
}

// Active reports whether the bond is using a slave. In balance-tlb and balance-alb every working
// slave sends, whatever its state says.
func (s Stack) Active(slave *pb.Link) bool {
	return Working(slave) && (s.OwnMACs() || !slave.GetSlave().GetStandby())
}

// Standby reports whether a slave works and is held in reserve, as one outside the active LACP
// aggregator is. A frame with the bond's MAC on it would draw the host's traffic there.
func (s Stack) Standby(slave *pb.Link) bool { return Working(slave) && !s.Active(slave) }

// Working reports whether a slave has carrier and the bond's monitor agrees.
func Working(slave *pb.Link) bool { return Running(slave) && slave.GetSlave().GetMonitorUp() }

// NeedsStaticAggregation reports whether the bond sends one MAC by several slaves without LACP, so
// that the switch must be told by hand to treat them as one link.
func (s Stack) NeedsStaticAggregation() bool {
	mode := s.Bond.GetBond().GetMode()
	return mode == pb.BondMode_BOND_MODE_BALANCE_RR || mode == pb.BondMode_BOND_MODE_BALANCE_XOR || mode == pb.BondMode_BOND_MODE_BROADCAST
}
