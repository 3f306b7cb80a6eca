package e2e

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestOneWayBlock(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.Node(4).Port("eth0").ToHost().Drop(lab.From(lab.Data(2)), lab.TCP(2380))
	l.Node(2).ServeTCP(2380)
	l.Node(4).ServeTCP(2380)
	l.Await("the other way to work", func() bool { return l.Node(4).Connects(lab.Data(2), 2380) })
	if l.Node(2).Connects(lab.Data(4), 2380) {
		t.Fatal("the fault is not there")
	}

	l.StartMesh().Report("matrix", "--port", "2379,2380").
		WantErrors(lab.Finding{Code: "network-block", Node: "n2", Peer: "n4", Port: "2380/tcp"}).
		WantPaths(lab.Paths{Passed: 47, Failed: 1})
}

// To n1 all of these look the same: its connection to n2 fails. Only the witnesses tell them apart.
func TestLossIsPlaced(t *testing.T) {
	t.Parallel()
	request := []lab.Match{lab.From(lab.Data(1)), lab.To(lab.Data(2)), lab.TCP(6443)}
	reply := []lab.Match{lab.From(lab.Data(2)), lab.To(lab.Data(1)), lab.TCPReply(6443)}
	for name, c := range map[string]struct {
		plant func(n1, n2 *lab.Host)
		want  lab.Finding
	}{
		"request never leaves": {
			func(n1, _ *lab.Host) { n1.Firewall(lab.Output).Drop(request...) },
			lab.Finding{Code: "firewall-block", Node: "n1", Direction: lab.Egress},
		},
		"request lost between hosts": {
			func(_, n2 *lab.Host) { n2.Port("eth0").ToHost().Drop(request...) },
			lab.Finding{Code: "network-block", Node: "n1", Peer: "n2", Direction: lab.Egress},
		},
		"request dropped on arrival": {
			func(_, n2 *lab.Host) { n2.Firewall(lab.Input).Drop(request...) },
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress},
		},
		"request rejected on arrival": {
			func(_, n2 *lab.Host) { n2.Firewall(lab.Input).Reject(request...) },
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Text: "reject"},
		},
		"request reset on arrival": {
			func(_, n2 *lab.Host) { n2.Firewall(lab.Input).Reset(request...) },
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress},
		},
		"reply never leaves": {
			func(_, n2 *lab.Host) { n2.Firewall(lab.Output).Drop(reply...) },
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Egress},
		},
		"reply lost between hosts": {
			func(n1, _ *lab.Host) { n1.Port("eth0").ToHost().Drop(reply...) },
			lab.Finding{Code: "network-block", Node: "n2", Peer: "n1", Direction: lab.Egress, Text: "answers"},
		},
		"reply dropped on arrival": {
			func(n1, _ *lab.Host) { n1.Firewall(lab.Input).Drop(reply...) },
			lab.Finding{Code: "firewall-block", Node: "n1", Direction: lab.Ingress},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			c.plant(l.Node(1), l.Node(2))
			c.want.Port = "6443/tcp"
			l.StartMesh().Report("matrix", "--port", "6443").WantErrors(c.want).WantPaths(lab.Paths{Passed: 11, Failed: 1})
		})
	}
}

// The sender of a datagram hears nothing either way, so silence must not pass.
func TestUDPPassesOnlyOnDelivery(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*lab.Host){
		"stand-in":        func(*lab.Host) {},
		"service":         func(node *lab.Host) { node.ServeUDP(8472) },
		"nothing listens": func(node *lab.Host) { node.StartAgent("--state", "joined") },
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			prepare(l.Node(2))
			ctl := l.StartMesh()
			matrix := func() lab.Report { return ctl.Report("matrix", "--port", "8472/udp", "--network", lab.DataNetwork) }
			matrix().WantPass().WantPaths(lab.Paths{Passed: 6})

			fault := l.Node(2).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.UDP(8472))
			matrix().WantErrors(lab.Finding{Code: "network-block", Node: "n1", Peer: "n2", Port: "8472/udp"}).
				WantPaths(lab.Paths{Passed: 5, Failed: 1})
			fault.Remove()

			l.Node(2).Firewall(lab.Input).Drop(lab.UDP(8472))
			matrix().WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "8472/udp"}).
				WantPaths(lab.Paths{Passed: 4, Failed: 2})
		})
	}
}
