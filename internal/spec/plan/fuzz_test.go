package plan

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// A server gets its requests from the network, without the checks of probemeshctl's readers.
func FuzzParseScope(f *testing.F) {
	for _, request := range []*pb.Request{
		{Ports: []string{"6443", "30000-32767/udp", "icmp"}, Networks: []string{"192.0.2.0/24"}, Pair: &pb.Pair{Source: "a", Destination: "b"}},
		{WholeRanges: true, Spec: &pb.Spec{
			Vips: []string{"192.0.2.100"}, Exclude: []string{"2001:db8::/64"}, Networks: []*pb.Network{{Cidr: "192.0.2.0/24"}},
			Rules:   []*pb.Rule{{From: []string{"all"}, To: []string{"worker"}, Ports: []string{"2379-2380"}}},
			Waivers: []*pb.Waiver{{Code: "firewall-block", Reason: "known", Ports: []string{"22"}}},
		}},
	} {
		seed, _ := proto.Marshal(request)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, binary []byte) {
		request := new(pb.Request)
		if proto.Unmarshal(binary, request) != nil {
			return
		}
		scope, err := ParseScope(request)
		if err != nil {
			return
		}
		for _, r := range scope.Ranges {
			if !r.Sample(2)[0].Valid() {
				t.Errorf("%v asks for the ports %v", request, r)
			}
		}
	})
}
