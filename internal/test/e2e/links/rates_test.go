package links

import (
	"testing"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// The shapers are so slow that a transfer's buffers keep them full however busy the machine is.
const usual, slow = 40, 8

func shaped(t *testing.T, nodes int) *lab.Lab {
	t.Helper()
	lab.NeedBPF(t)
	l := lab.NewPlain(t, nodes)
	for _, n := range l.Nodes() {
		n.Port("eth0").Throttle(usual)
	}
	return l
}

func measure(ctl lab.Ctl) lab.Report {
	return ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork, "--throughput")
}

func wantMeasured(t *testing.T, report lab.Report, links int) {
	t.Helper()
	measured := 0
	for _, link := range report.GetRates() {
		if link.GetEgress().GetBitsPerSecond() > 0 && link.GetIngress().GetBitsPerSecond() > 0 {
			measured++
		}
	}
	if measured != links {
		t.Errorf("want %d links measured both ways, and got %v:\n%s", links, report.GetRates(), report)
	}
}

func TestSlowLinkEachWay(t *testing.T) {
	l := shaped(t, 4)
	l.Node(3).Port("eth0").Throttle(slow)
	l.Node(1).Link("eth0").Throttle(slow)
	ctl := l.StartMesh()
	report := measure(ctl).WantErrors(
		lab.Finding{Code: "link-slow", Node: "n3", Interface: "eth0", Direction: lab.Ingress},
		lab.Finding{Code: "link-slow", Node: "n1", Interface: "eth0", Direction: lab.Egress})
	wantMeasured(t, report, 4)
	l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout)).
		WantStatus(command.StatusFail).WantOutput("n3 eth0 receives", "rates on "+lab.DataNetwork)

	if plain := ctl.Report("matrix", "--port", "6443").WantPass(); len(plain.GetTransfers()) > 0 {
		t.Errorf("a run without the flag made transfers: %v", plain.GetTransfers())
	}
}

func TestRatesOverIPv6(t *testing.T) {
	l := shaped(t, 2)
	l.DualStack(1, 2)
	wantMeasured(t, l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.Data6Network, "--throughput").WantPass(), 2)
}

func TestRatesSpareALiveService(t *testing.T) {
	l := shaped(t, 2)
	services := []*lab.Service{l.Node(1).ServeTCP(6443), l.Node(2).ServeTCP(6443)}
	for _, n := range l.Nodes() { // Nothing is open but the port under test.
		input := n.Firewall(lab.Input)
		input.Accept(lab.TCP(6443))
		input.Accept(lab.TCPReply(6443))
		input.Drop(lab.On("eth0"), lab.Protocol(6))
	}
	wantMeasured(t, measure(l.StartMesh("--state", "joined")).WantPass(), 2)
	for _, service := range services {
		if clients := service.Clients(); len(clients) > 0 {
			t.Errorf("the service got connections from %v", clients)
		}
	}
}

func TestRatesWithoutSteering(t *testing.T) {
	t.Parallel()
	unable := func(t *testing.T) *lab.Lab {
		l := shaped(t, 2)
		for _, n := range l.Nodes() {
			n.Withhold(lab.BPF, lab.SysAdmin)
		}
		return l
	}
	t.Run("a declared candidate binds the port", func(t *testing.T) {
		wantMeasured(t, measure(unable(t).StartMesh("--state", "candidate")).WantPass(), 2)
	})
	t.Run("any other host is unchecked", func(t *testing.T) {
		report := measure(unable(t).StartMesh())
		report.Run.WantStatus(command.StatusInconclusive)
		wantNote(t, report, "needs CAP_BPF")
	})
}

func TestUnmeasuredRatesDoNotPass(t *testing.T) {
	l := shaped(t, 2)
	ctl := l.StartMesh("--max-rate", "5000")
	for ports, why := range map[string]string{"5405/udp": "takes a TCP port", "22": "may be counted", "6443": "has a --max-rate"} {
		report := ctl.Report("matrix", "--port", ports, "--network", lab.DataNetwork, "--throughput")
		report.Run.WantStatus(command.StatusInconclusive)
		wantNote(t, report, why)
	}
}
