package harm

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const arpRate = 10

// neighborFrames records the ARP and neighbour discovery that a host sends on one card.
type neighborFrames struct {
	t       *testing.T
	capture *lab.Process
}

func recordFrames(t *testing.T, host *lab.Host, card string) neighborFrames {
	t.Helper()
	capture := host.Start("tcpdump", "-Z", "root", "--immediate-mode", "-lnp", "-tt", "-Q", "out", "-i", card, "arp or (icmp6 and (ip6[40] == 135 or ip6[40] == 136))")
	capture.AwaitLog("listening on")
	return neighborFrames{t, capture}
}

// stop returns how many frames there were, and the most in any one second.
func (f neighborFrames) stop() (total, busiest int) {
	var times []float64
	for line := range strings.Lines(strings.TrimSpace(f.capture.Stop().Stdout)) {
		at, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
		if err != nil {
			f.t.Fatal(err)
		}
		for times = append(times, at); at-times[0] >= 1; {
			times = times[1:]
		}
		total, busiest = total+1, max(busiest, len(times))
	}
	return total, busiest
}

// awaitSettled waits until no kernel has a question left to ask.
func awaitSettled(l *lab.Lab) {
	l.Await("the neighbour tables to settle", func() bool {
		for _, node := range l.Nodes() {
			for _, entry := range neighborsOf(node) {
				if entry.State&(netlink.NUD_DELAY|netlink.NUD_PROBE|netlink.NUD_INCOMPLETE) != 0 {
					return false
				}
			}
		}
		return true
	})
}

func neighborsOf(node *lab.Host) []netlink.Neigh {
	entries, _ := node.Netlink.NeighList(node.Link("eth0").State().Attrs().Index, netlink.FAMILY_ALL) // It is asked again.
	return entries
}

func TestColdTablesKeepToTheRate(t *testing.T) {
	const nodes = 12
	l := lab.NewPlain(t, nodes)
	for k := range nodes {
		l.DualStack(k + 1)
	}
	ctl := l.StartMesh()
	frames := recordFrames(t, l.Node(4), "eth0")

	report := ctl.Report("matrix", "--port", "6443,8472/udp", "--interface", "eth0").WantPass()
	awaitSettled(l)

	if total, busiest := frames.stop(); total < 2*(nodes-1) || busiest > arpRate || report.GetArpWait().AsDuration() == 0 {
		t.Errorf("n4 sent %d frames, %d of them in one second, and the run waited %s", total, busiest, report.GetArpWait().AsDuration())
	}
}

func TestOldEntriesCostNeitherFramesNorTime(t *testing.T) {
	l := lab.NewPlain(t, 12)
	ctl := l.StartMesh()
	if waited := ctl.Report("matrix", "--port", "6443", dataNetwork, "--arp-rate", "1000").WantPass().GetArpWait(); waited != nil {
		t.Errorf("the run waited %s in spite of --arp-rate", waited.AsDuration())
	}
	for _, node := range l.Nodes() {
		for _, entry := range neighborsOf(node) {
			if entry.State = netlink.NUD_STALE; entry.IP.To4() != nil && node.Netlink.NeighSet(&entry) != nil {
				t.Fatalf("could not age %s's entry for %s", node.Name, entry.IP)
			}
		}
	}
	frames := recordFrames(t, l.Node(4), "eth0")

	report := ctl.Report("matrix", "--port", "6443,8472/udp", dataNetwork).WantPass()
	awaitSettled(l)

	if total, _ := frames.stop(); total != 2 || report.GetArpWait() != nil {
		t.Errorf("n4 sent %d frames, want the two that defend its address; the run waited %s", total, report.GetArpWait().AsDuration())
	}
}

func TestDeadLinkOnColdTablesKeepsToTheRateAndIsFound(t *testing.T) {
	l := lab.NewPlain(t, 12)
	ctl := l.StartMesh()
	l.Node(4).Port("eth0").FromHost().Drop() // It hears every question, and answers in vain.
	frames := recordFrames(t, l.Node(4), "eth0")

	ctl.Report("matrix", "--port", "6443", dataNetwork).WantErrors(lab.Finding{Node: "n4", Interface: "eth0", Direction: lab.Egress})
	awaitSettled(l)

	if _, busiest := frames.stop(); busiest > arpRate {
		t.Errorf("n4 sent %d frames in one second", busiest)
	}
}

func TestTwoDeadLinksOnColdTablesAreBothFound(t *testing.T) {
	l := lab.NewPlain(t, 16)
	for _, k := range []int{3, 8} {
		l.Node(k).Port("eth0").FromHost().Drop()
		l.Node(k).Port("eth0").ToHost().Drop()
	}
	l.StartMesh().Report("matrix", "--port", "6443", dataNetwork).
		WantErrors(lab.Finding{Code: "link-loss", Node: "n3"}, lab.Finding{Code: "link-loss", Node: "n8"})
}

func TestEndpointOnTheLinkIsAskedForAtTheRate(t *testing.T) {
	const nodes = 14
	l := lab.NewPlain(t, nodes)
	balancer := l.NewHost("balancer")
	balancer.Plug("eth0", l.Data, lab.Data(100)+"/24")
	balancer.ServeTCP(6443)
	ctl := l.StartMesh()
	frames := recordFrames(t, balancer, "eth0")

	ctl.Report("check", "-f", l.WriteFile("spec.yaml", "version: 1\nendpoints: [{url: 'tcp://"+lab.Data(100)+":6443'}]")).WantPass()

	if total, busiest := frames.stop(); total < nodes || busiest > arpRate {
		t.Errorf("the balancer sent %d frames, %d of them in one second", total, busiest)
	}
}

func TestVirtualIPIsAskedForAtTheRate(t *testing.T) {
	const nodes = 12
	l := lab.NewPlain(t, nodes)
	l.Node(1).Link("eth0").AddAddress(lab.Data(100) + "/32")
	ctl := l.StartMesh()
	frames := recordFrames(t, l.Node(1), "eth0")

	spec := "version: 1\nvips: [" + lab.Data(100) + "]\nrules: [{from: n2, to: n3, ports: [6443]}]"
	ctl.Report("check", "-f", l.WriteFile("spec.yaml", spec)).WantPass()

	if total, busiest := frames.stop(); total < nodes || busiest > arpRate {
		t.Errorf("the holder sent %d frames, %d of them in one second", total, busiest)
	}
}

func TestCoordinatorKeepsToTheRate(t *testing.T) {
	const nodes = 16
	l := lab.NewPlain(t, nodes)
	ctl := l.StartMesh()
	l.Operator.Must("ip", "neigh", "flush", "all")
	frames := recordFrames(t, l.Operator, "mgmt0")

	ctl.Run("nodes").WantStatus(0)

	if total, busiest := frames.stop(); total < nodes || busiest > arpRate {
		t.Errorf("the workstation sent %d frames, %d of them in one second", total, busiest)
	}
}

func TestRunThatCannotMeetItsNeighborsInTimeIsRefused(t *testing.T) {
	l := lab.NewPlain(t, 12)
	ctl := l.StartMesh()
	syns := l.Node(1).Port("eth0").FromHost().Count(lab.TCP(6443))

	ctl.Run("matrix", "--port", "6443", dataNetwork, "--arp-rate", "6", "--timeout", fmt.Sprint(6*time.Second)).WantComplaint(2, "--arp-rate", "--timeout 2m")
	ctl.Run("matrix", "--arp-rate", "1").WantComplaint(2, "want 6 or more")

	if syns.Packets() > 0 {
		t.Error("probes were sent")
	}
}
