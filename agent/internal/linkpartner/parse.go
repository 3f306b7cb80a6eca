package linkpartner

import (
	"cmp"
	"net"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// parseLLDP returns the sender of an LLDP frame, and how long that stays true.
func parseLLDP(data []byte) (port *pb.SwitchPort, lifetime time.Duration, ok bool) {
	packet := gopacket.NewPacket(data, layers.LayerTypeLinkLayerDiscovery, gopacket.Default)
	lldp, ok := packet.Layer(layers.LayerTypeLinkLayerDiscovery).(*layers.LinkLayerDiscovery)
	if !ok {
		return nil, 0, false
	}
	var name, description string
	for _, value := range lldp.Values {
		if value.Type == layers.LLDPTLVSysName {
			name = string(value.Value)
		}
		if value.Type == layers.LLDPTLVPortDescription {
			description = string(value.Value)
		}
	}
	chassis, id := string(lldp.ChassisID.ID), string(lldp.PortID.ID)
	if lldp.ChassisID.Subtype == layers.LLDPChassisIDSubTypeMACAddr {
		chassis = net.HardwareAddr(lldp.ChassisID.ID).String()
	}
	if lldp.PortID.Subtype == layers.LLDPPortIDSubtypeMACAddr { // An operator looks for a name.
		id = cmp.Or(description, net.HardwareAddr(lldp.PortID.ID).String())
	}
	port = &pb.SwitchPort{System: words.Clean(cmp.Or(name, chassis)), Port: words.Clean(id)}
	if name != "" {
		port.Chassis = words.Clean(chassis)
	}
	return port, time.Duration(lldp.TTL) * time.Second, true
}

// parseLACP returns the actor's system ID in an LACPDU (IEEE 802.1AX 6.4.2).
func parseLACP(data []byte) (wire.MAC, bool) {
	const subtypeLACP, actorInformation, systemAt = 1, 1, 6
	if len(data) < systemAt+len(wire.MAC{}) || data[0] != subtypeLACP || data[2] != actorInformation {
		return wire.MAC{}, false
	}
	return wire.MAC(data[systemAt:]), true
}
