package linkpartner

import (
	"cmp"
	"encoding/binary"
	"net"
	"time"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// The types of LLDP's fields, and the subtypes of an identifier that is a MAC (IEEE 802.1AB 8.5).
const (
	lldpEnd, lldpChassis, lldpPort, lldpLifetime, lldpPortDescription, lldpSystemName = 0, 1, 2, 3, 4, 5
	chassisIsMAC, portIsMAC                                                           = 4, 3
)

// lldpFields returns a frame's values by their types, or nil if it is cut short.
func lldpFields(data []byte) map[uint8][]byte {
	fields := map[uint8][]byte{}
	for len(data) >= 2 && data[0]>>1 != lldpEnd {
		end := 2 + int(binary.BigEndian.Uint16(data)&0x1ff)
		if end > len(data) {
			return nil
		}
		fields[data[0]>>1], data = data[2:end], data[end:]
	}
	return fields
}

// parseLLDP returns the sender of an LLDP frame, and how long that stays true.
func parseLLDP(data []byte) (port *pb.SwitchPort, lifetime time.Duration, ok bool) {
	fields := lldpFields(data)
	if len(fields[lldpChassis]) < 2 || len(fields[lldpPort]) < 2 || len(fields[lldpLifetime]) < 2 {
		return nil, 0, false
	}
	name, chassis, id := string(fields[lldpSystemName]), string(fields[lldpChassis][1:]), string(fields[lldpPort][1:])
	if fields[lldpChassis][0] == chassisIsMAC {
		chassis = net.HardwareAddr(chassis).String()
	}
	if fields[lldpPort][0] == portIsMAC { // An operator looks for a name.
		id = cmp.Or(string(fields[lldpPortDescription]), net.HardwareAddr(id).String())
	}
	port = &pb.SwitchPort{System: words.Clean(cmp.Or(name, chassis)), Port: words.Clean(id)}
	if name != "" {
		port.Chassis = words.Clean(chassis)
	}
	return port, time.Duration(binary.BigEndian.Uint16(fields[lldpLifetime])) * time.Second, true
}

// parseLACP returns the actor's system ID in an LACPDU (IEEE 802.1AX 6.4.2).
func parseLACP(data []byte) (wire.MAC, bool) {
	const subtypeLACP, actorInformation, systemAt = 1, 1, 6
	if len(data) < systemAt+len(wire.MAC{}) || data[0] != subtypeLACP || data[2] != actorInformation {
		return wire.MAC{}, false
	}
	return wire.MAC(data[systemAt:]), true
}
