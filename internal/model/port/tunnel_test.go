package port

import "testing"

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
