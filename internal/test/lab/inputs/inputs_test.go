package inputs

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab/build"
)

// shape is a kind of file, at any number of nodes.
type shape struct {
	name, flag string
	// usual is the nodes of a large cluster that has such a file.
	usual int
	write func(w io.Writer, nodes int)
}

const spec, inventory = "--spec", "--inventory"

var shapes = []shape{
	{"SpecWithARuleToEachNode", spec, 1000, ruleToEachNode},
	{"SpecWithOpenAndBlockedPairs", spec, 1000, openAndBlockedPairs},
	{"KubectlYAML", inventory, 500, kubectlYAML},
	{"KubectlJSON", inventory, 500, kubectlJSON},
	{"AnsibleYAML", inventory, 1000, ansibleYAML(200)},
	{"AnsibleJSON", inventory, 1000, ansibleJSON(200)},
	{"AnsibleINI", inventory, 1000, ansibleINI},
	{"AnsibleRange", inventory, 1000, ansibleRange(20)},
	{"Terraform", inventory, 1000, terraform},
	{"CSV", inventory, 1000, table},
	{"HostList", inventory, 1000, hostList},
}

// BenchmarkInputs reads each shape at its usual size, and at ten times that.
func BenchmarkInputs(b *testing.B) {
	ctl := buildCtl(b)
	for _, s := range shapes {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", s.name, times), func(b *testing.B) {
				nodes := s.usual * times
				measure(b, ctl, s, nodes, fmt.Sprintf("PLAN  %d nodes", nodes))
			})
		}
	}
}

// BenchmarkLargestInputs gives the files that take the most memory, just inside the limits.
func BenchmarkLargestInputs(b *testing.B) {
	ctl := buildCtl(b)
	for _, s := range []shape{
		{"YAMLVariables", inventory, 10_000, ansibleYAML(245)},
		{"JSONVariables", inventory, 10_000, ansibleJSON(245)},
		{"YAMLKeysAlone", inventory, 1, besideAHost("{", "a,", 2_450_000, "}")},
		{"YAMLSmallMappings", inventory, 1, besideAHost("", "\n      - a: b", 1_240_000, "")},
		{"YAMLLongValues", inventory, 1, besideAHost("", "\n      - a: "+strings.Repeat("x", 200), 1_200_000, "")},
	} {
		b.Run(s.name, func(b *testing.B) { measure(b, ctl, s, s.usual, fmt.Sprintf("PLAN  %d node", s.usual)) })
	}
}

// BenchmarkRefusals gives files that are past a limit.
func BenchmarkRefusals(b *testing.B) {
	ctl := buildCtl(b)
	for _, s := range []shape{
		{"SpecNodes", spec, 50_000, ruleToEachNode},
		{"YAMLValues", inventory, 10_000, ansibleYAML(400)},
		{"RangeVariables", inventory, 10_000, ansibleRange(10_000)},
		{"Hosts", inventory, 100_000, ansibleINI},
	} {
		b.Run(s.name, func(b *testing.B) { measure(b, ctl, s, s.usual, "than the limit of") })
	}
}

func buildCtl(b *testing.B) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), string(build.Ctl))
	if err := build.Program(b.Context(), build.Static, "ctl", path); err != nil {
		b.Fatal(err)
	}
	return path
}

// measure streams the file to the disk, since Linux starts a child's peak memory at its parent's.
func measure(b *testing.B, ctl string, s shape, nodes int, want string) {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), "nodes"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	buffer := bufio.NewWriter(file)
	s.write(buffer, nodes)
	if err := buffer.Flush(); err != nil {
		b.Fatal(err)
	}
	info, err := file.Stat()
	if err != nil {
		b.Fatal(err)
	}

	const mebibyte = 1 << 20
	var seconds, peak float64
	for b.Loop() {
		var output bytes.Buffer
		cmd := exec.CommandContext(b.Context(), ctl, "plan", "--port=6443", s.flag, file.Name())
		cmd.Stdout, cmd.Stderr = &output, &output
		if err := cmd.Run(); !strings.Contains(output.String(), want) {
			b.Fatalf("want %q, got %v: %s", want, err, output.Bytes()[max(0, output.Len()-500):])
		}
		seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10))
	}
	b.ReportMetric(seconds/float64(b.N), "cpu-s")
	b.ReportMetric(peak/mebibyte, "peak-MiB")
	b.ReportMetric(float64(info.Size())/mebibyte, "file-MiB")
}
