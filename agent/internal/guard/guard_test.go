package guard

import (
	"net/netip"
	"testing"

	"github.com/probemesh/probemesh/internal/model/port"
)

func TestAllows(t *testing.T) {
	ports, err := port.ParseAll([]string{"2379-2380/tcp", "icmp"})
	if err != nil {
		t.Fatal(err)
	}
	narrow := Policy{Prefixes: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, Ports: ports}
	everything := Policy{Prefixes: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}
	for _, c := range []struct {
		policy Policy
		addr   string
		port   port.Port
		want   bool
	}{
		{Policy{}, "198.51.100.1", port.UDP(53), true},
		{narrow, "192.0.2.7", port.TCP(2380), true},
		{narrow, "192.0.2.7", port.ICMP, true},
		{narrow, "192.0.2.7", port.UDP(2380), false},
		{narrow, "192.0.2.7", port.TCP(2381), false},
		{narrow, "198.51.100.1", port.TCP(2380), false},
		{everything, "169.254.169.254", port.TCP(80), false},
		{everything, "::ffff:169.254.169.254", port.TCP(80), false},
		{everything, "fd00:ec2::254", port.TCP(80), false},
		{everything, "255.255.255.255", port.UDP(53), false},
		{everything, "ff02::1", port.ICMP, false},
		{everything, "0.0.0.0", port.TCP(80), false},
	} {
		if got := c.policy.Allows(netip.MustParseAddr(c.addr), c.port); got != c.want {
			t.Errorf("%v allows %s %s: got %t", c.policy, c.addr, c.port, got)
		}
	}
}
