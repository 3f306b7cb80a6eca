package verdicts

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// manyHosts have more pairs than a run follows up with witnessed probes.
const manyHosts = 14

// narrowTo returns the largest packet that a test's network carries. A sound one has the same rule,
// at exactly the hosts' MTU.
func narrowTo(size uint16, broken bool) lab.Match {
	if broken {
		return lab.LongerThan(size)
	}
	return lab.LongerThan(1500)
}

func TestBlackHoleOnOnePairOfMany(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, manyHosts)
		l.Node(11).Port("eth0").ToHost().Drop(lab.From(lab.Data(4)), narrowTo(1444, broken))

		report := wantErrorIf(broken, matrix(l, "2380"), lab.Finding{Code: "mtu-blackhole", Text: "1444"})
		if broken && report.Paths().Failed > 2 {
			t.Errorf("want only the paths of n4 and n11 to fail:\n%s", report)
		}
	})
}

func TestBlackHoleBetweenInterleavedRacks(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l, trunk := twoSwitches(t, manyHosts, func(k int) bool { return k%2 == 0 })
		trunk.ToHost().Drop(narrowTo(1476, broken))
		trunk.FromHost().Drop(narrowTo(1476, broken))

		report := wantErrorIf(broken, matrix(l, "2380"), lab.Finding{Code: "mtu-blackhole", Text: "1476"})
		if perRack := uint32(manyHosts / 2); broken {
			report.WantPaths(lab.Paths{Passed: 2 * perRack * (perRack - 1), Failed: 2 * perRack * perRack})
		}
	})
}

func TestBlackHoleBehindAFilterOfSYNsWithData(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 4)
		for _, n := range l.Nodes() {
			n.ServeTCP(2379)
			n.Port("eth0").ToHost().Drop(lab.SYN, lab.LongerThan(100))
			n.Port("eth0").ToHost().Drop(lab.ICMP)
		}
		l.Node(2).Port("eth0").ToHost().Drop(narrowTo(1420, broken))

		wantErrorIf(broken, matrix(l, "2379"), lab.Finding{Code: "mtu-blackhole", Node: "n2"})
	})
}

func TestBlackHoleInBothFamilies(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 7)
		l.DualStack(1, 2, 3, 4, 5, 6, 7)
		l.Node(5).Port("eth0").ToHost().Drop(narrowTo(1360, broken))

		report := wantErrorIf(broken, matrix(l, "2379,2380,9100"), lab.Finding{Code: "mtu-blackhole", Node: "n5"})
		if broken {
			wantNoPassInto(t, report, "n5")
		}
	})
}

// The limit is a warning in both. One that no run reaches is none.
func TestBlackHoleBesideARateLimit(t *testing.T) {
	limited := func(t *testing.T, perSecond int, broken bool) lab.Report {
		l := lab.NewPlain(t, 4)
		port := l.Node(2).Port("eth0")
		port.ToHost().Drop(narrowTo(1380, broken))
		filterPort(l, port, toHost, fmt.Sprintf("meta protocol ip limit rate over %d/second burst %d packets drop", perSecond, perSecond/2))
		return matrix(l, "2380")
	}
	brokenAndSound(t, func(t *testing.T, broken bool) {
		wantErrorIf(broken, limited(t, 24, broken), lab.Finding{Code: "mtu-blackhole", Node: "n2"}).
			WantWarnings(lab.Finding{Code: "rate-limit", Node: "n2"})
	})
	t.Run("generous", func(t *testing.T) { limited(t, 100_000, false).WantPass() })
}

// The sweep sizes most pairs of a large mesh, whatever their protocol and family, and hands a service nothing.
func TestTheSweepSizesEveryPair(t *testing.T) {
	for _, ports := range []string{"2379", "8472/udp", "icmp"} {
		t.Run(ports, func(t *testing.T) {
			brokenAndSound(t, func(t *testing.T, broken bool) {
				l := lab.NewPlain(t, manyHosts)
				var services []*lab.Service
				for k, n := range l.Nodes() {
					l.DualStack(k + 1)
					services = append(services, n.ServeTCP(2379))
				}
				l.Node(11).Port("eth0").ToHost().Drop(lab.From(lab.Data6(4)), narrowTo(1444, broken))

				report := wantErrorIf(broken, matrix(l, ports), lab.Finding{Code: "mtu-blackhole", Text: "1444"})
				sized := 0
				for _, proof := range report.GetSizes() {
					sized += spans.Set(proof.GetDestinations()).Len()
				}
				if pairs := 2 * manyHosts * (manyHosts - 1); broken && sized != pairs-1 || !broken && sized != pairs {
					t.Errorf("%d of %d pairs have a size proof:\n%s", sized, pairs, report)
				}
				for k, service := range services {
					if clients := service.Clients(); len(clients) > 0 {
						t.Errorf("the service on n%d was handed connections from %v", k+1, clients)
					}
				}
			})
		})
	}
}

// The kernel remembers a router's "too big" for ten minutes, and from then on sends only what fits.
func TestANarrowRouterIsNamedInEveryRun(t *testing.T) {
	for name, network := range map[string]struct {
		hosts    int
		fastOpen bool
	}{"few hosts": {hosts: 3}, "many hosts": {hosts: manyHosts}, "where a SYN may have no data": {hosts: 3, fastOpen: true}} {
		t.Run(name, func(t *testing.T) {
			brokenAndSound(t, func(t *testing.T, broken bool) {
				lab.Need(t, "ip")
				count := network.hosts
				l, needed := routed(t, count), 1400
				for _, n := range l.Nodes() {
					if network.fastOpen {
						n.Sysctl("net.ipv4.tcp_fastopen", strconv.Itoa(0x603))
						n.ServeTCP(2380)
					}
				}
				for k := range count { // With one source address, its errors are all seen to be one router's.
					l.Router().Must("ip", "route", "change", fmt.Sprintf("198.18.%d.0/24", k+1), "dev", fmt.Sprintf("rack%d", k+1),
						"src", lab.Gateway(1), "mtu", "lock", "1400")
				}
				if broken {
					needed = 1500
				}
				spec := l.WriteFile("spec.yaml", fmt.Sprintf("version: 1\nnetworks: [{cidr: 198.18.0.0/16, mtu: %d}]\nrules: [{from: all, to: all, ports: [2380]}]\n", needed))
				mesh := l.StartMesh()
				for range 2 {
					wantErrorIf(broken, mesh.Report("check", "-f", spec), lab.Finding{Code: "mtu-mismatch", Text: "carries only 1400"})
				}
			})
		})
	}
}

func TestAFullSizePacketDoesNotStandForTheProbeBeforeIt(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l, dropped := lab.NewPlain(t, manyHosts), 8473
		if broken {
			dropped = 8472
		}
		filterPort(l, l.Node(11).Port("eth0"), toHost, fmt.Sprintf("ip saddr %s udp dport %d udp length < 100 drop", lab.Data(4), dropped))

		if report := matrix(l, "8472/udp"); broken == (report.Paths().Passed == manyHosts*(manyHosts-1)) {
			t.Errorf("want every path to pass only where none drops small datagrams:\n%s", report)
		}
	})
}
