package causes

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestAddressOfAMachineWithNoAgent(t *testing.T) {
	l := flat(t, 3)
	l.NewHost("printer").Plug("eth0", l.Data, lab.Data(2)+"/24").SetMAC(strayMAC)
	report := matrix(l, "2379").WantErrors(lab.Finding{Code: "address-duplicate", Node: "n2"})
	wantSaid(t, report, strayMAC, l.Node(2).Link("eth0").MAC())
}

// Linux answers ARP for any of its addresses on every NIC, so two MACs claim each.
func TestTwoNICsOfOneHostAreNoDuplicate(t *testing.T) {
	l := flat(t, 3)
	l.Node(2).Plug("eth1", l.Data, lab.Data(102)+"/24")
	secondAnswers := l.Node(2).Port("eth1").FromHost().Count(lab.ARP)
	matrix(l, "2379,7946/udp,icmp").WantPass()
	if secondAnswers.Packets() == 0 {
		t.Error("the second NIC never answered")
	}
}

func TestNATOnTheWay(t *testing.T) {
	l := routed(t, 3)
	translate(l.Router(), "ip saddr "+lab.Routed(3)+" masquerade")
	report := acrossRacks(l, "2379").WantErrors(lab.Finding{Code: "source-mismatch", Node: "n3", Text: lab.Routed(3)})
	if !says(report, lab.Gateway(1)) && !says(report, lab.Gateway(2)) {
		t.Errorf("want the address that a peer saw:\n%s", report)
	}
}

func TestUnboundSocketPicksAnotherSource(t *testing.T) {
	l := routed(t, 3)
	const other = "203.0.113.2"
	l.Node(2).Link("eth0").AddAddress(other + "/32")
	l.Node(2).SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Gateway(2), Source: other})
	l.Router().SetRoute(lab.Route{To: other + "/32", Via: lab.Routed(2)})
	service := l.Node(1).ServeTCP(2379)
	l.Node(2).Send("tcp", lab.Routed(1), 2379, "hello")
	l.Await("the service to have a client", func() bool { return len(service.Clients()) > 0 })
	if seen := service.Clients()[0]; seen != other {
		t.Fatalf("an ordinary client came from %s", seen)
	}

	report := acrossRacks(l, "2379").WantPass().WantWarnings(lab.Finding{Code: "source-mismatch", Node: "n2"})
	wantSaid(t, report, other, lab.Routed(2))
}

func TestServiceOnLoopback(t *testing.T) {
	l := flat(t, 3)
	l.Node(1).ServeTCP(2379)
	l.Node(3).ServeTCPAt("127.0.0.1", 2379)
	matrix(l, "2379").WantErrors(lab.Finding{Code: "service-misbound", Node: "n3", Port: "2379/tcp", Text: "127.0.0.1"})
}
