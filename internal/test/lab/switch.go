package lab

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// switchMTU lets hosts use jumbo frames, until a test lowers it on a port.
const switchMTU = 9000

// Switch is a learning switch that passes every VLAN.
type Switch struct{ *Link }

// Port is the switch's end of a cable. Down pulls the cable, and SetMTU makes a black hole.
type Port struct{ *Link }

// NewSwitch adds a switch that is connected to no other.
func (l *Lab) NewSwitch(name string) *Switch {
	l.t.Helper()
	bridge := &netlink.Bridge{LinkAttrs: named(name), MulticastSnooping: new(false)}
	bridge.MTU = switchMTU
	return &Switch{l.Fabric.AddLink(bridge)}
}

// Trunk cables two switches together, and returns the port of the first.
func (s *Switch) Trunk(other *Switch) *Port {
	l := s.host.lab
	l.t.Helper()
	name := fmt.Sprintf("trunk%d", l.nextSerial())
	near, far := l.Fabric.AddVeth(name, name+"b"), l.Fabric.Link(name+"b")
	for end, master := range map[*Link]*Switch{near: s, far: other} {
		end.SetMTU(switchMTU)
		end.Join(master.Link)
		end.awaitCarrier()
	}
	return &Port{near}
}

// Plug gives the host a NIC that is cabled to a switch, with addresses such as "192.0.2.1/24".
func (h *Host) Plug(name string, to *Switch, addresses ...string) *Link {
	h.lab.t.Helper()
	nic, port := h.Cable(name)
	port.Join(to.Link)
	port.Up()
	nic.AddAddress(addresses...)
	nic.Up()
	port.awaitCarrier()
	nic.awaitCarrier()
	return nic
}

// Cable gives the host a NIC whose cable ends in a port of no switch. Both ends are down.
func (h *Host) Cable(name string) (*Link, *Port) {
	l := h.lab
	l.t.Helper()
	port := &Port{l.Fabric.Link(fmt.Sprintf("port%d", l.nextSerial()))}
	cable := &netlink.Veth{
		LinkAttrs: named(port.Name), PeerName: name, PeerNamespace: netlink.NsFd(h.namespaces.network),
		PeerHardwareAddr: l.nextMAC(), PeerMTU: 1500, PeerTxQLen: -1,
	}
	cable.MTU = switchMTU
	h.check(l.Fabric.Netlink.LinkAdd(cable), "cabling %s", name)
	h.ports[name] = port
	return h.Link(name), port
}

// Port returns the switch port that one of the host's NICs is cabled to.
func (h *Host) Port(nic string) *Port {
	h.lab.t.Helper()
	port, ok := h.ports[nic]
	if !ok {
		h.lab.t.Fatalf("%s has no cable on %s", h.Name, nic)
	}
	return port
}
