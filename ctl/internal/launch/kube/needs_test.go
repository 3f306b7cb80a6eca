package kube

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestATunnelIsPlainOnlyIfItIsInUseBetweenTheNodesOwnAddresses(t *testing.T) {
	const own, other = "192.0.2.1", "198.51.100.1"
	for name, c := range map[string]struct {
		tunnel    *pb.Tunnel
		route     string
		published string
		want      bool
	}{
		"routed":                       {&pb.Tunnel{Local: own}, "198.18.2.0/24", own, true},
		"steered by programs":          {&pb.Tunnel{External: true}, "fe80::/64", own, true},
		"idle":                         {&pb.Tunnel{Local: own}, "fe80::/64", own, false},
		"bound to another network":     {&pb.Tunnel{Local: other}, "198.18.2.0/24", own, false},
		"published on another network": {new(pb.Tunnel), "198.18.2.0/24", other, false},
	} {
		c.tunnel.Protocol = "4789/vxlan"
		host := &pb.Host{
			Links:  []*pb.Link{{Name: "tunnel", Up: true, Tunnel: c.tunnel}},
			Routes: []*pb.Route{{Destination: c.route, Type: "unicast", NextHops: []*pb.NextHop{{Interface: "tunnel"}}}},
		}
		facts := &pb.ClusterNode{InternalAddresses: []string{own}, PluginAddresses: []*pb.PluginAddress{{Address: c.published}}}
		if got := len(plainTunnels(host, facts)) > 0; got != c.want {
			t.Errorf("%s: plain is %t", name, got)
		}
	}
}

func TestATunnelBesideWireGuardIsNotDemandedInTheClear(t *testing.T) {
	for _, encrypting := range []bool{false, true} {
		host := &pb.Host{Links: []*pb.Link{
			{Name: "tunnel", Up: true, Tunnel: &pb.Tunnel{Protocol: "8472/vxlan", External: true}},
			{Name: "vpn", Up: encrypting, Driver: "wireguard"},
		}}
		if plain := len(plainTunnels(host, nil)) > 0; plain == encrypting {
			t.Errorf("with WireGuard up %t, plain is %t", encrypting, plain)
		}
	}
}
