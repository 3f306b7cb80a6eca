package topology

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// TunnelPort returns the protocol of a VXLAN, Geneve or IP-in-IP device.
func TunnelPort(link *pb.Link) (tunnel port.Port, ok bool) {
	if link.GetTunnel() == nil {
		return tunnel, false
	}
	r, err := port.Parse(link.GetTunnel().GetProtocol())
	return port.Port{Protocol: r.Protocol, Number: r.First}, err == nil
}
