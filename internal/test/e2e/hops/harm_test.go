package hops

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSoundFabricIsNotTraced(t *testing.T) {
	l, f := fabric(t, small)
	expired := f.Leaves[0].Firewall(lab.Output).Count(f.TimeExceeded())
	if report := matrix(l, f, "6443").WantPass(); len(report.GetFlowRoutes()) > 0 || expired.Packets() > 0 {
		t.Errorf("traced %d flows, and %d packets expired", len(report.GetFlowRoutes()), expired.Packets())
	}
}

func TestFaultOnOneSubnetIsNotTraced(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(2).Port("eth0").ToHost().Drop(lab.TCP(6443))
	report := l.StartMesh().Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "network-block"})
	if len(report.GetFlowRoutes()) > 0 {
		t.Errorf("traced %v", report.GetFlowRoutes())
	}
}

func TestTracingSparesServicesAndRouters(t *testing.T) {
	l, f := fabric(t, small)
	var services []*lab.Service
	for _, node := range l.Nodes() {
		services = append(services, node.ServeTCP(6443))
	}
	f.Leaves[1].Firewall(lab.Forward).Drop(lab.TCP(6443), lab.To(f.Address(4)))
	wantBlamed(t, matrix(l, f, "6443").WantErrors(lab.Finding{Code: "network-block"}), f, f.Leaves[1])
	for _, service := range services {
		if clients := service.Clients(); len(clients) > 0 {
			t.Errorf("a service was handed connections from %v", clients)
		}
	}
	for _, router := range append(f.Leaves, f.Spines...) {
		if withheld := router.Counter("IcmpOutRateLimitHost"); withheld > 0 {
			t.Errorf("%s had to withhold %d errors", router.Name, withheld)
		}
	}
}

func TestCountedPortIsNotTraced(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1})
	l.Node(2).ServeTCP(22)
	f.Leaves[1].Firewall(lab.Forward).Drop(lab.TCP(22), lab.To(f.Address(2)))
	syns := l.Node(1).Port("eth0").FromHost().Count(lab.TCP(22), lab.SYN)
	report := matrix(l, f, "22").WantErrors(lab.Finding{Code: "network-block", Text: "hop was not sought"})
	wantNobodyBlamed(t, report)
	if command := report.GetFindings()[0].GetTicket().GetCommands()[0].GetCommand(); !strings.HasPrefix(command, "tcpdump") {
		t.Errorf("want a command that sends nothing, and got %q", command)
	}
	if syns.Packets() > 2 {
		t.Errorf("n1 sent %d SYNs", syns.Packets())
	}
}
