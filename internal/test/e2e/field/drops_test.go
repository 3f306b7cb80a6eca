package field

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// dropsLab returns three nodes on one switch, with both families.
func dropsLab(t *testing.T) *lab.Lab {
	t.Helper()
	l := lab.NewPlain(t, 3)
	l.DualStack(1, 2, 3)
	return l
}

func onDataNetworks(ctl lab.Ctl, ports string) lab.Report {
	return ctl.Report("matrix", "--port", ports, "--network", lab.DataNetwork+","+lab.Data6Network)
}

func withoutReasons(host *lab.Host) { host.Withhold(lab.SysAdmin, unix.CAP_PERFMON) }

// needReasons skips a test if the kernel of n2 has no reasons to give.
func needReasons(t *testing.T, report lab.Report) {
	t.Helper()
	if why := report.Node("n2").GetDrops().GetNoReasons(); strings.Contains(why, "no BTF") || strings.Contains(why, "gives no reasons") {
		t.Skip(why)
	}
}

// wantOneError checks that a report's only error fits a description, and has each text.
func wantOneError(t *testing.T, report lab.Report, want lab.Finding, texts ...string) {
	t.Helper()
	report.WantErrors(want)
	for _, want.Text = range texts {
		if !slices.ContainsFunc(report.GetFindings(), want.Matches) {
			t.Errorf("want the finding to say %q:\n%s", want.Text, report)
		}
	}
}

func TestProgramOnADevice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		where     lab.Attachment
		frames    lab.Frames
		direction pb.Direction
		counted   bool // The kernel gives no reason.
		texts     []string
	}{
		"tc drops a port":       {lab.TCIngress, lab.FramesToPort(6443), lab.Ingress, false, []string{"TC_INGRESS in", lab.ProgramName, "`tc filter del dev eth0 ingress pref 49152`"}},
		"tc drops ARP too":      {lab.TCIngress, lab.AllFrames, lab.Ingress, false, []string{"TC_INGRESS in"}},
		"tc lets nothing out":   {lab.TCEgress, lab.AllFrames, lab.Egress, false, []string{"TC_EGRESS in", "eth0 egress"}},
		"tcx drops IPv6":        {lab.TCXIngress, lab.IPv6Frames, lab.Ingress, false, []string{"tcx link", "`bpftool prog show id ID`"}},
		"tcx lets no IPv4 out":  {lab.TCXEgress, lab.IPv4Frames, lab.Egress, false, []string{"tcx link", "TC_EGRESS in"}},
		"generic XDP":           {lab.GenericXDP, lab.IPv4Frames, lab.Ingress, false, []string{"`bpftool prog show id ID`", "xdpgeneric off"}},
		"XDP in the driver":     {lab.DriverXDP, lab.FramesToPort(8472), lab.Ingress, true, []string{"an XDP program", "It counted"}},
		"XDP drops ARP too":     {lab.DriverXDP, lab.AllFrames, lab.Ingress, true, []string{"an XDP program"}},
		"tc, by its count":      {lab.TCIngress, lab.IPv4Frames, lab.Ingress, true, []string{"It counted", "without CAP_BPF and CAP_PERFMON"}},
		"tc egress, by a count": {lab.TCEgress, lab.AllFrames, lab.Egress, true, []string{"It counted"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := dropsLab(t)
			if c.counted {
				withoutReasons(l.Node(2))
			}
			l.Node(2).Port("eth0").SetMTU(1500) // XDP takes no larger frames.
			id := l.Node(2).Link("eth0").DropByProgram(c.where, c.frames)
			report := onDataNetworks(l.StartMesh(), "6443,8472/udp")
			needReasons(t, report)
			texts := []string{fmt.Sprint("BPF program ", id)}
			for _, text := range c.texts {
				texts = append(texts, strings.Replace(text, "ID", fmt.Sprint(id), 1))
			}
			wantOneError(t, report, lab.Finding{Code: "firewall-block", Node: "n2", Interface: "eth0", Direction: c.direction}, texts...)
		})
	}
}

// n2 knows n1's MAC, and has to ask for n3's. Only a program that lets nothing out explains why that fails.
func TestProgramIsBlamedForARPOnlyIfNothingPasses(t *testing.T) {
	program := lab.Finding{Code: "firewall-block", Node: "n2", Interface: "eth0", Direction: lab.Egress}
	withProgram := func(t *testing.T, frames lab.Frames) *lab.Lab {
		t.Helper()
		l := lab.NewPlain(t, 3)
		l.Node(1).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth0").MAC())
		l.Node(2).Link("eth0").SetNeighbor(lab.Data(1), l.Node(1).Link("eth0").MAC())
		l.Node(3).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth0").MAC())
		l.Node(2).Link("eth0").DropByProgram(lab.TCEgress, frames)
		return l
	}
	run := func(l *lab.Lab) lab.Report {
		return l.StartMesh().Report("matrix", "--port", "6443,2379,8472/udp", "--network", lab.DataNetwork)
	}
	t.Run("every frame", func(t *testing.T) { run(withProgram(t, lab.AllFrames)).WantErrors(program) })
	t.Run("one port, beside a host that ignores ARP", func(t *testing.T) {
		l := withProgram(t, lab.FramesToPort(6443))
		l.Node(1).Link("eth0").SetNeighbor(lab.Data(3), l.Node(3).Link("eth0").MAC())
		l.Node(3).Link("eth0").SetNeighbor(lab.Data(1), l.Node(1).Link("eth0").MAC())
		l.Node(3).Port("eth0").ToHost().Drop(lab.ARP)
		run(l).WantErrors(program, lab.Finding{Code: "network-block", Text: "ARP gets no answer"})
	})
}

// With br_netfilter, the rule runs before the packet has been seen on the bridge.
func TestRuleForABridgeIsNamed(t *testing.T) {
	l := lab.NewPlain(t, 3)
	n2 := l.Node(2)
	n2.Link("eth0").RemoveAddress(lab.Data(2) + "/24")
	n2.Link("eth0").Join(n2.AddBridge("br0", lab.Data(2)+"/24"))
	n2.Sysctl("net.bridge.bridge-nf-call-iptables", "1")
	n2.Nft(`table ip early { chain pre { type filter hook prerouting priority raw; iifname "br0" tcp dport 6443 drop; }; }`)
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork).
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: `iifname "br0" tcp dport 6443 drop`})
	ctl.Report("matrix", "--port", "2379", "--network", lab.DataNetwork).WantPass()
}

// The packets are seen to leave by the bridge.
func TestProgramUnderABridge(t *testing.T) {
	l := lab.NewPlain(t, 4)
	withoutReasons(l.Node(3))
	for _, k := range []int{2, 3} {
		card := l.Node(k).Link("eth0")
		card.RemoveAddress(lab.Data(k) + "/24")
		card.Join(l.Node(k).AddBridge("br0", lab.Data(k)+"/24"))
		card.DropByProgram(lab.TCEgress, lab.IPv4Frames)
	}
	report := l.StartMesh().Report("matrix", "--port", "6443,8472/udp", "--network", lab.DataNetwork)
	needReasons(t, report)
	report.WantErrors(
		lab.Finding{Code: "firewall-block", Node: "n2", Interface: "eth0", Direction: lab.Egress, Text: "TC_EGRESS in"},
		lab.Finding{Code: "firewall-block", Node: "n3", Interface: "eth0", Direction: lab.Egress, Text: "It counted"})
}

func TestProgramsThatDropNothingAreNotBlamed(t *testing.T) {
	l := dropsLab(t)
	for _, node := range l.Nodes() {
		node.Port("eth0").SetMTU(1500)
		for _, where := range []lab.Attachment{lab.TCIngress, lab.TCEgress, lab.DriverXDP} {
			node.Link("eth0").DropByProgram(where, lab.NoFrames)
		}
	}
	l.Node(1).ServeTCP(6443)
	ctl := l.StartMesh("--state", "joined")
	for _, node := range onDataNetworks(ctl, "6443,8472/vxlan,icmp").WantPass().GetNodes() {
		if node.GetDrops() != nil {
			t.Errorf("a sound run has had %s watch its drops", node.GetName())
		}
	}

	// Now the kernels are asked, and tell of closed ports, filtered copies and follow-ups as well.
	l.Node(2).Firewall(lab.Input).Drop(lab.UDP(8472))
	l.Node(3).Port("eth0").ToHost().Drop(lab.UDP(4789))
	report := onDataNetworks(ctl, "6443,8472/vxlan,4789/udp,500/udp,icmp")
	needReasons(t, report)
	report.WantErrors(
		lab.Finding{Code: "firewall-block", Node: "n2", Port: "8472/vxlan", Text: "NETFILTER_DROP in"},
		lab.Finding{Code: "network-block", Node: "n3", Port: "4789/udp", Text: "XDP: BPF program"})
	for _, trace := range report.GetTraces() {
		for _, drop := range []*pb.Drop{trace.GetAtSource().GetDrop(), trace.GetAtDestination().GetDrop()} {
			if drop != nil && (drop.GetReason() != "NETFILTER_DROP" || trace.GetPort().GetNumber() != 8472) {
				t.Errorf("a harmless drop is in the evidence: %v", trace)
			}
		}
	}
}

func TestProbeShowsTheKernelsReason(t *testing.T) {
	l := dropsLab(t)
	l.Node(2).Link("eth0").DropByProgram(lab.TCIngress, lab.FramesToPort(8472))
	result := l.StartMesh().Run("probe", "n1", "n2", "--port", "8472/udp", "--network", lab.DataNetwork)
	result.WantStatus(1).WantOutput("✗ tc", "(the kernel says TC_INGRESS")
}

// A socket that wants a TTL of 255, as BGP's may, discards what has passed the firewall.
func TestReasonThatIsNoFirewalls(t *testing.T) {
	l := dropsLab(t)
	lab.NeedBPF(t)
	socket, err := l.Node(2).Listen(lab.Data(2), 6443).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	if failed := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MINTTL, 255) }); failed != nil || err != nil {
		t.Fatal(failed, err)
	}
	report := l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork)
	needReasons(t, report)
	wantOneError(t, report, lab.Finding{Code: "kernel-drop", Node: "n2", Direction: lab.Ingress}, "TCP_MINTTL in tcp_v4_rcv")
}

func TestASourceGivesUpOnlyWhatItsDestinationHasDropped(t *testing.T) {
	for code, drop := range map[string]func(*lab.Host){
		"firewall-block": func(n *lab.Host) { n.Firewall(lab.Input).Drop(lab.TCP(6443)) },
		"network-block":  func(n *lab.Host) { n.Port("eth0").ToHost().Drop(lab.TCP(6443)) },
	} {
		t.Run(code, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			drop(l.Node(2))
			// On a busy machine the word may come too late to be of use, so the run is repeated.
			ctl, gaveUp := l.StartMesh(), func() bool { return strings.Contains(l.Node(1).Agent().Log(), "give up") }
			run := func() bool {
				report := ctl.Report("matrix", "--port", "6443,2379", "--network", lab.DataNetwork)
				needReasons(t, report)
				report.WantErrors(lab.Finding{Code: code, Node: "n2", Port: "6443/tcp"})
				return gaveUp()
			}
			if code == "firewall-block" {
				l.Await("n1 to give up its probes", run)
			} else if run() {
				t.Error("n1 gave up probes that no host was seen to drop")
			}
		})
	}
}
