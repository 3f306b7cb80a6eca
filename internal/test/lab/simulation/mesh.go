package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab/build"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// TenPorts is the flag with which the benchmarks check each pair.
const TenPorts = "--port=2379,2380,4240,5473,6443,9099,9100,10250,10257,10259"

const mebibyte = 1 << 20

// Mesh is a network's agents, in a process of their own.
type Mesh struct {
	Seed, TokenFile string

	tb  testing.TB
	ctl string
}

// Start builds probemeshctl and the agents, and runs those until the test ends.
func Start(tb testing.TB, network Network) *Mesh {
	tb.Helper()
	folder := tb.TempDir()
	m, agents := &Mesh{tb: tb, ctl: filepath.Join(folder, string(build.Ctl))}, filepath.Join(folder, "agents")
	m.check(build.Program(tb.Context(), build.Static, "ctl", m.ctl))
	m.check(build.Program(tb.Context(), build.Static, "internal/test/lab/simulation/agents", agents))
	operatorToken, agentToken, err := trust.Init(folder)
	m.check(err)
	description, err := json.Marshal(network)
	m.check(err)

	cmd := exec.CommandContext(tb.Context(), agents, agentToken, string(description))
	cmd.Stderr = tb.Output()
	_, err = cmd.StdinPipe() // It ends them if the test dies.
	m.check(err)
	stdout, err := cmd.StdoutPipe()
	m.check(err)
	m.check(cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed them.
	if _, err := fmt.Fscanln(stdout, &m.Seed); err != nil {
		tb.Fatalf("the simulated agents did not start: %v", err)
	}
	m.TokenFile = operatorToken
	return m
}

// Run is what probemeshctl made of a mesh, and at what cost.
type Run struct {
	Report    *pb.Report // as it was saved
	Text      string
	JSON      []byte
	Wall, CPU time.Duration
	PeakBytes int64 // resident

	saved string
}

// Run runs a command of probemeshctl that writes a report, such as "matrix", on the mesh.
func (m *Mesh) Run(args ...string) Run {
	m.tb.Helper()
	return m.command(slices.Concat(args, []string{"--mesh", m.Seed, "--token-file", m.TokenFile}))
}

// Replay runs explain on a run's saved report, and requires the same report and text of it.
func (m *Mesh) Replay(run Run) Run {
	m.tb.Helper()
	replay := m.command([]string{"explain", run.saved})
	if replay.Text != run.Text || !bytes.Equal(replay.JSON, run.JSON) {
		m.tb.Errorf("explain makes another report of it; the run said\n%s\nand explain\n%s", run.Text, replay.Text)
	}
	return replay
}

func (m *Mesh) command(args []string) Run {
	m.tb.Helper()
	saved := filepath.Join(m.tb.TempDir(), "report.json")
	cmd := exec.CommandContext(m.tb.Context(), m.ctl, args...)
	cmd.Args = append(cmd.Args, "-o", "text", "-o", "json="+saved)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr

	forgetOwnPeak()
	began := time.Now()
	failure := cmd.Run() // A run that finds a fault fails too.
	run := Run{Report: new(pb.Report), Text: stdout.String(), Wall: time.Since(began), saved: saved}
	written, err := os.ReadFile(saved)
	if err != nil || len(written) == 0 {
		m.tb.Fatalf("probemeshctl wrote no report: %v\n%s", failure, &stderr)
	}
	m.check(protojson.Unmarshal(written, run.Report))
	run.JSON, run.CPU = written, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	run.PeakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	return run
}

// forgetOwnPeak keeps this process out of a child's figure: Linux starts that at the parent's peak.
func forgetOwnPeak() {
	const resetPeak = "5" // proc_pid_clear_refs(5)
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0) // Without it, the figure errs upward.
}

// Record adds the run's costs to a benchmark's results.
func (r Run) Record(b *testing.B) {
	b.ReportMetric(0, "ns/op") // It would include reading the report.
	b.ReportMetric(r.Wall.Seconds(), "wall-s")
	b.ReportMetric(r.CPU.Seconds(), "cpu-s")
	b.ReportMetric(float64(r.PeakBytes)/mebibyte, "peak-MiB")
	b.ReportMetric(float64(len(r.JSON))/mebibyte, "report-MiB")
}

func (m *Mesh) check(err error) {
	m.tb.Helper()
	if err != nil {
		m.tb.Fatal(err)
	}
}
