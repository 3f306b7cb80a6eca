package field

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestDroppedFragments(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.DualStack(1, 2, 3, 4)
	service := l.Node(1).ServeUDP(7946)
	// Connection tracking puts fragments together, and cuts them again.
	l.Node(4).Nft("table inet site { chain in { type filter hook input priority 0; ct state invalid drop; }; }")
	ctl := l.StartMesh()
	matrix := func() lab.Report { return ctl.Report("matrix", "--port", "7946/udp", "--interface", "eth0") }
	matrix().WantPass()

	l.Fabric.Nft(`table netdev acl { chain out { type filter hook egress device "` + l.Node(2).Port("eth0").Name + `" priority 0; ip frag-off & 0x1fff != 0 drop; }; }`)
	l.Node(3).Nft("table ip6 site { chain in { type filter hook prerouting priority -500; exthdr frag exists drop; }; }")
	matrix().WantPass().WantWarnings(
		lab.Finding{Code: "network-block", Node: "n2", Direction: lab.Ingress, Text: "only the first arrived"},
		lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress, Text: "IP fragments"})
	if data := service.Received(); data != "" {
		t.Errorf("the service was handed %q", data)
	}
}
