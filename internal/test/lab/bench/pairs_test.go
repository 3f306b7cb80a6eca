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

// BenchmarkAllPairs checks ten served TCP ports between all hosts. The tools take turns, so that a
// machine whose speed drifts favours none. The agents start just before the first turn.
func BenchmarkAllPairs(b *testing.B) {
	hosts := size(b, "HOSTS", 100)
	lab.Need(b, "nmap")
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
	scan := func() int {
		return everywhere(l, func(output string) int { return strings.Count(output, "/open/") },
			"nmap", "-sS", "-n", "-Pn", "-T5", "--min-rate=5000", "--min-hostgroup=256", "--disable-arp-ping", "-oG", "-", "-p", portList)
	}
	matrix := func(faults ...lab.Finding) func() int {
		return func() int { return int(check(l, faults).Paths().Passed) }
	}
	l.StartMesh()
	connect() // It fills the neighbour tables, so that no tool pays for that.

	b.Run("warm", func(b *testing.B) {
		times, wrong := map[string][]time.Duration{}, map[string]int{}
		turn := func(name string, open int, tool func() (found int)) {
			begun := time.Now()
			found := tool()
			times[name], wrong[name] = append(times[name], time.Since(begun)), max(wrong[name], found-open, open-found)
		}
		all, spared := hosts*(hosts-1)*len(ports), (hosts-1)*(hosts-1)*len(ports)
		for b.Loop() {
			turn("probemesh", all, matrix())
			turn("nmap", all, scan)
			turn("bare", all, connect)
			fault := dropPorts(l)
			turn("faulty-probemesh", spared, matrix(fault))
			turn("faulty-nmap", spared, scan)
			l.Node(hosts).Nft("flush ruleset")
		}
		b.ReportMetric(0, "ns/op")
		for name, took := range times {
			b.ReportMetric(middle(took).Seconds(), name+"-s")
			b.ReportMetric(float64(wrong[name]), name+"-wrong")
		}
	})
	b.Run("cold", func(b *testing.B) {
		median(b, func() {
			forgetNeighbours(b, l)
			check(l, nil)
		})
	})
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
