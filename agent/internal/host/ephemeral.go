package host

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/model/port"
)

// SourcePorts is the ports from which the kernel picks for outgoing connections.
type SourcePorts struct {
	all      port.Range
	reserved []port.Range
}

// EphemeralPorts reads the host's range, and the ports in it that are kept for services.
func EphemeralPorts() SourcePorts {
	const sysctls = "/proc/sys/net/ipv4/"
	all, err := port.Parse(strings.Join(strings.Fields(readText(sysctls+"ip_local_port_range")), "-"))
	if err != nil {
		all = port.Range{First: 32768, Last: 60999} // The kernel's default.
	}
	reserved, _ := port.ParseAll(strings.Split(readText(sysctls+"ip_local_reserved_ports"), ",")) // Most hosts have none.
	return SourcePorts{all, reserved}
}

// Pick returns a random port. It is a reserved one only if nearly all are.
func (s SourcePorts) Pick() (number uint16) {
	const attempts = 100
	for range attempts {
		number = s.all.First + uint16(rand.N(s.all.Len()))
		if !slices.ContainsFunc(s.reserved, func(r port.Range) bool { return r.Contains(port.TCP(number)) }) {
			break
		}
	}
	return number
}
