package hops

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestDeadLinkBelowASpine(t *testing.T) {
	l, f := fabric(t, small)
	f.Wire(f.Spines[1], f.Leaves[1]).Drop(lab.IPv4)
	report := matrix(l, f, "6443")
	wantBlamed(t, report, f, f.Spines[1])

	replay := l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout), "-o", "json").Report()
	if !proto.Equal(replay.GetFindings()[0], report.GetFindings()[0]) {
		t.Errorf("the run concluded:\n%s\nand explain:\n%s", report, replay)
	}
}

func TestDeadUplinkOfUnnumberedIPv6(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 2, NodesPerLeaf: 2, IPv6: true, Unnumbered: true})
	f.Wire(f.Leaves[0], f.Spines[1]).Drop(lab.IPv6)
	wantBlamed(t, matrix(l, f, "6443/udp"), f, f.Leaves[0])
}

func TestLostAnswersAreTracedFromTheFarEnd(t *testing.T) {
	l, f := fabric(t, small)
	f.Leaves[0].Firewall(lab.Forward).Drop(lab.TCPReply(6443), lab.To(f.Address(1)))
	report := matrix(l, f, "6443").WantErrors(lab.Finding{Code: "network-block"})
	wantBlamed(t, report, f, f.Leaves[0])
	if hop := suspectsOf(report)[0].GetHop(); hop != 3 {
		t.Errorf("want the third hop of the answers' way, and got hop %d", hop)
	}
}

func TestNarrowLinkIsNamedWithBothEnds(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1})
	f.Wire(f.Spines[0], f.Leaves[1]).Drop(lab.LongerThan(1400))
	report := matrix(l, f, "6443").WantErrors(lab.Finding{Code: "mtu-blackhole"})
	wantBlamed(t, report, f, f.Spines[0])
	if next := suspectsOf(report)[0].GetNext(); next != "198.19.101.21" {
		t.Errorf("want the second leaf next, and got %q", next)
	}
}

func TestRouterThatRefusesNeedsNoTracing(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1})
	f.Spines[0].Sysctl("net.ipv4.icmp_ratelimit", "0")
	f.Spines[0].Firewall(lab.Forward).Reject(lab.TCP(6443), lab.To(f.Address(2)))
	report := matrix(l, f, "6443").WantErrors(lab.Finding{Code: "network-block"})
	wantBlamed(t, report, f, f.Spines[0])
	if !suspectsOf(report)[0].GetRefuses() || len(report.GetFlowRoutes()) > 0 {
		t.Errorf("want a refusal and no traced flow, and got %v and %v", suspectsOf(report), report.GetFlowRoutes())
	}
}

// The lost flows are last seen at two sound leaves.
func TestFaultBehindASilentSpineBlamesNoLeaf(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 3, Spines: 1, NodesPerLeaf: 1})
	f.Silence(f.Spines[0])
	f.Wire(f.Spines[0], f.Leaves[2]).Drop(lab.TCP(6443))
	wantNobodyBlamed(t, matrix(l, f, "6443").WantErrors(lab.Finding{Code: "network-block", Text: "single out none"}))
}

// A stateful firewall drops the traced answers, which follow no request. This one knows them by their window.
func TestStatefulFirewallIsNotBlamedForLostAnswers(t *testing.T) {
	lab.Need(t, "nft")
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 2})
	f.Spines[0].Nft("table inet state {\nchain forward {\ntype filter hook forward priority 0\ntcp sport 6443 tcp window > 60000 drop\n}\n}")
	f.Leaves[0].Firewall(lab.Forward).Drop(lab.TCPReply(6443), lab.To(f.Address(1)))
	wantNobodyBlamed(t, matrix(l, f, "6443").WantErrors(lab.Finding{Code: "network-block"}))
}

func TestTicketHasWhatTheNetworkTeamNeeds(t *testing.T) {
	lab.Need(t, "traceroute")
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1})
	for _, router := range append(f.Leaves, f.Spines...) { // The command follows the run at once.
		router.Sysctl("net.ipv4.icmp_ratelimit", "0")
	}
	f.Spines[0].Firewall(lab.Forward).Drop(lab.TCP(6443), lab.To(f.Address(2)))
	report := matrix(l, f, "6443,6444").WantErrors(lab.Finding{Code: "network-block"})
	ticket, spine := report.GetFindings()[0].GetTicket(), f.AddressesOf(f.Spines[0])[0]
	for _, want := range []string{
		report.GetStarted().AsTime().Format("2006-01-02 15:04:05 UTC"), "Fails: " + f.Address(1) + " port ", "Works: ", spine,
		l.Node(1).Link("eth0").MAC(), l.Node(2).Link("eth0").MAC(), f.Leaves[0].Link("rack").MAC(),
	} {
		if !strings.Contains(ticket.GetText(), want) {
			t.Errorf("want %q in the ticket: %s", want, ticket.GetText())
		}
	}
	command := ticket.GetCommands()[0].GetCommand()
	l.Node(1).Run("sh", "-c", command+" -m 3 -q 1").WantOutput(" 2  "+spine, " 3  *")

	file := l.WriteFile("report.json", report.Run.Stdout)
	for _, format := range []string{"text", "markdown", "junit", "html"} {
		l.Operator.Run(l.CtlPath(), "explain", file, "-o", format).WantOutput("For the network team", command)
	}
}

func TestTicketRepeatsTheFlowLabel(t *testing.T) {
	lab.Need(t, "traceroute")
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1, IPv6: true})
	f.Spines[0].Firewall(lab.Forward).Drop(lab.TCP(6443), lab.To(f.Address(2)))
	command := matrix(l, f, "6443").GetFindings()[0].GetTicket().GetCommands()[0].GetCommand()
	if !strings.Contains(command, " -l ") {
		t.Errorf("want a flow label in %q", command)
	}
	l.Node(1).Run("sh", "-c", command+" -m 1 -q 1 -w 0.2").WantStatus(0).WantOutput("traceroute to")
}

func TestProbeDrawsTheHops(t *testing.T) {
	l, f := fabric(t, lab.LeafSpineSpec{Leaves: 2, Spines: 1, NodesPerLeaf: 1})
	f.Silence(f.Spines[0])
	drawn := l.StartMesh().Run("probe", "n1", "n2", "--port", "6443", "--network", f.Network()).WantStatus(0)
	drawn.WantOutput("hop 1", "↓ 198.19.1.254", "↓ no answer", "↓ 198.19.101.21", "↓ 198.19.2.254", "↓ 198.19.101.11")
}
