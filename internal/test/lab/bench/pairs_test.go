package bench

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// BenchmarkAllPairs checks ten served TCP ports between all hosts, with each tool in turn. The agents
// start just before their first run, as they do under --ssh and --kube.
func BenchmarkAllPairs(b *testing.B) {
	hosts := size(b, "HOSTS", 100)
	l := rack(b, hosts)
	bare := filepath.Join(filepath.Dir(l.AgentPath()), "bare")
	if _, err := os.Stat(bare); err != nil {
		b.Skipf("%v; `make bench` builds it", err)
	}
	for _, node := range l.Nodes() {
		node.Start(bare, portList)
	}

	connect := func() int {
		return everywhere(l, func(output string) int {
			open, _ := strconv.Atoi(strings.TrimSpace(output))
			return open
		}, bare, portList)
	}
	connect() // It fills the neighbour tables, so that no tool pays for that.

	var floor, scan time.Duration
	open := hosts * (hosts - 1) * len(ports)
	race := func(name string, tool func(*testing.B) (found int)) (took time.Duration) {
		b.Run(name, func(b *testing.B) {
			worst := 0
			took = median(b, func() {
				found := tool(b)
				worst = max(worst, found-open, open-found)
			})
			b.ReportMetric(float64(open-worst), "right")
			b.ReportMetric(float64(worst), "wrong")
			if floor > 0 {
				b.ReportMetric(took.Seconds()/floor.Seconds(), "x-bare")
			}
			if scan > 0 {
				b.ReportMetric(took.Seconds()/scan.Seconds(), "x-nmap-sS")
			}
		})
		return took
	}
	nmap := func(kind string) func(*testing.B) int {
		return func(b *testing.B) int {
			lab.Need(b, "nmap")
			return everywhere(l, func(output string) int { return strings.Count(output, "/open/") },
				"nmap", kind, "-n", "-Pn", "-T5", "--min-rate=5000", "--min-hostgroup=256", "--disable-arp-ping", "-oG", "-", "-p", portList)
		}
	}
	matrix := func(faults ...lab.Finding) func(*testing.B) int {
		return func(*testing.B) int { return int(check(l, faults).Paths().Passed) }
	}

	floor = race("sound/bare", func(*testing.B) int { return connect() })
	race("sound/nmap-sT", nmap("-sT"))
	scan = race("sound/nmap-sS", nmap("-sS"))
	l.StartMesh()
	connect() // Entries may have aged while the agents started.
	race("sound/probemesh", matrix())
	race("cold/probemesh", func(b *testing.B) int {
		forgetNeighbours(b, l)
		return matrix()(b)
	})

	fault := dropPorts(l)
	open -= (hosts - 1) * len(ports)
	scan = race("faulty/nmap-sS", nmap("-sS"))
	race("faulty/probemesh", matrix(fault))
}

// BenchmarkFiveHosts times a small run against stand-ins, from the command to its report.
func BenchmarkFiveHosts(b *testing.B) {
	l := rack(b, 5)
	l.StartMesh()
	b.Run("sound", func(b *testing.B) { median(b, func() { check(l, nil) }) })
	faults := []lab.Finding{dropPorts(l)}
	b.Run("faulty", func(b *testing.B) { median(b, func() { check(l, faults) }) })
}

// check runs the matrix with default settings. A time counts only if the faults are named, and nothing else.
func check(l *lab.Lab, faults []lab.Finding) lab.Report {
	report := l.Ctl().Report("matrix", "--port", portList)
	if len(faults) == 0 {
		return report.WantPass()
	}
	return report.WantErrors(faults[0], faults[1:]...)
}

// everywhere runs a scanner on all hosts at once, with each one's peers as its last arguments, and
// returns the sum of what count finds in their outputs.
func everywhere(l *lab.Lab, count func(output string) int, scanner string, args ...string) (sum int) {
	var addresses []string
	for i := range l.Nodes() {
		addresses = append(addresses, lab.Mgmt(i+1))
	}
	var scans []*lab.Process
	for i, node := range l.Nodes() {
		scans = append(scans, node.Start(scanner, slices.Concat(args, addresses[:i], addresses[i+1:])...))
	}
	for _, scan := range scans {
		sum += count(scan.Wait().WantStatus(0).Stdout)
	}
	return sum
}
