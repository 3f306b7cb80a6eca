package port

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestAUDPPortCoversItsTunnelsAndNotTheReverse(t *testing.T) {
	for _, c := range []struct {
		allowed, probed Port
		want            bool
	}{
		{UDP(8472), VXLAN(8472), true}, {UDP(6081), Geneve(6081), true}, {ESP, ESP, true},
		{UDP(8472), VXLAN(4789), false}, {TCP(8472), VXLAN(8472), false}, {VXLAN(8472), UDP(8472), false},
		{VXLAN(8472), Geneve(8472), false}, {ICMP, IPIP, false},
	} {
		if got := c.allowed.Range().Covers(c.probed); got != c.want {
			t.Errorf("%v covers %v: %v", c.allowed, c.probed, got)
		}
	}
}

func TestEveryProtocolOfTheAPIHasARow(t *testing.T) {
	for value, name := range pb.Protocol_name {
		if p := (Port{Protocol: pb.Protocol(value)}); value != 0 && !slices.Contains(Protocols(), p) {
			t.Errorf("%s has no row in protocols", name)
		}
	}
}

func TestEveryRowIsWhole(t *testing.T) {
	all := Protocols()
	for i, p := range all {
		if p.IPProtocol(true) == 0 || p.IPProtocol(false) == 0 {
			t.Errorf("%s has no IP protocol number", p)
		}
		if !slices.Contains(all[:i+1], p.Carrier()) {
			t.Errorf("%s comes before its carrier", p)
		}
		if p.HasNumber() {
			p.Number = 9
		}
		if got, err := Parse(p.String()); err != nil || got != p.Range() || !p.Valid() {
			t.Errorf("%s reads back as %v, %v", p, got, err)
		}
	}
}

func TestAnUnknownProtocolIsNotValid(t *testing.T) {
	for _, value := range []pb.Protocol{-1, 0, pb.Protocol(len(protocols))} {
		if p := (Port{Protocol: value}); p.Valid() || p.IPProtocol(true) != 0 {
			t.Errorf("protocol %d is taken for %q", value, p)
		}
	}
}
