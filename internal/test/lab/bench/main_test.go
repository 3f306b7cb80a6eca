package bench

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// ports are ten that a Kubernetes node may serve.
var (
	ports    = []uint16{2379, 2380, 4240, 5473, 6443, 9099, 9345, 10250, 10256, 10259}
	portList = strings.Join(each.Map(ports, func(p uint16) string { return strconv.Itoa(int(p)) }), ",")
)

const mostHosts = 250 // They share one /24.

// size returns the number of hosts that a variable asks for.
func size(b *testing.B, variable string, otherwise int) int {
	b.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	hosts, err := strconv.Atoi(text)
	if err != nil || hosts < 3 || hosts > mostHosts {
		b.Fatalf("%s=%s: want a number from 3 to %d", variable, text, mostHosts)
	}
	return hosts
}

// rack returns a lab of hosts on one switch.
func rack(b *testing.B, hosts int) *lab.Lab {
	b.Helper()
	needNeighbours(b, hosts)
	l := lab.New(b)
	// A real switch does not pass its frames through a host's firewall hooks.
	l.Fabric.Do(func() {
		settings, _ := filepath.Glob("/proc/sys/net/bridge/bridge-nf-call-*")
		for _, setting := range settings {
			l.Fabric.Sysctl(strings.TrimPrefix(setting, "/proc/sys/"), "0")
		}
	})
	for k := 1; k <= hosts; k++ {
		l.Managed(k)
	}
	return l
}

// needNeighbours skips unless the machine's ARP table, which all namespaces share, has room for
// every pair. A sandbox cannot read the limit, so `make bench` hands it in.
func needNeighbours(b *testing.B, hosts int) {
	b.Helper()
	if limit, err := strconv.Atoi(os.Getenv("ARP_LIMIT")); err == nil && limit < 2*hosts*hosts {
		b.Skipf("%d hosts need net.ipv4.neigh.default.gc_thresh2 and gc_thresh3 to be at least %d on this machine", hosts, 2*hosts*hosts)
	}
}

// median runs f once for each iteration, and reports the median time in place of the mean.
func median(b *testing.B, f func()) time.Duration {
	var times []time.Duration
	for b.Loop() {
		begun := time.Now()
		f()
		times = append(times, time.Since(begun))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(middle(times).Seconds(), "s")
	return middle(times)
}

func middle(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// dropPorts has the last host's firewall drop the ports, and returns the finding that names that.
func dropPorts(l *lab.Lab) lab.Finding {
	last := l.Node(len(l.Nodes()))
	last.Nft("table inet site { chain input { type filter hook input priority 0; tcp dport { " + portList + " } drop; }; }")
	return lab.Finding{Code: "firewall-block", Node: last.Name, Direction: lab.Ingress}
}

// forgetNeighbours empties the ARP table of every node, as on hosts that have never talked to each other.
func forgetNeighbours(b *testing.B, l *lab.Lab) {
	b.Helper()
	for _, node := range l.Nodes() {
		node.Do(func() {
			entries, err := netlink.NeighList(0, netlink.FAMILY_V4)
			if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
				b.Error(err)
			}
			for _, entry := range entries {
				_ = netlink.NeighDel(&entry) // It may have just expired.
			}
		})
	}
}
