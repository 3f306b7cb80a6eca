package service

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// It only reads orders: nothing is sent.
func FuzzProbeOrder(f *testing.F) {
	prepared := []port.Port{port.TCP(6443), port.UDP(8472), port.ICMP}
	for _, target := range port.Protos(prepared) {
		seed, _ := proto.Marshal(&pb.ProbeOrder{Source: "192.0.2.1", Destination: "192.0.2.2", Port: target, Size: 1500, Method: pb.Method_METHOD_FRAME,
			Frame: &pb.Frame{Interface: "eth0", SourceMac: "02:00:5e:00:53:01", Vlans: []*pb.Vlan{{Id: 7}}}})
		f.Add(seed)
	}
	reader := &tracer{session: new(session), host: topology.NewHost(new(pb.Host))}
	reader.interest.Ports = prepared
	f.Fuzz(func(t *testing.T, binary []byte) {
		order := new(pb.ProbeOrder)
		if proto.Unmarshal(binary, order) != nil {
			return
		}
		p, err := reader.parseProbe(order)
		if err == nil && (!slices.Contains(prepared, p.Flow.Port) || p.Size > largestPacket || p.Delay < 0 ||
			p.Flow.Source.Addr().BitLen() != p.Flow.Destination.BitLen()) {
			t.Errorf("%v was read as %+v", order, p)
		}
	})
}
