package render

import (
	"os/exec"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestScriptRunsOnlyTheHostsOwnCommands(t *testing.T) {
	hosts := fixture.Flat(12)
	hosts[1].Name = "n2\necho injected"
	report := fixture.Report(hosts, "6443")
	commands := func(node, line string) []*pb.Command { return []*pb.Command{{Node: node, Command: line}} }
	report.Findings = []*pb.Finding{
		{Commands: commands("n1", "echo one")},
		{Commands: commands("n1", "echo one")},
		{Commands: commands("n1", "echo waived"), Waived: "known"},
		{Commands: commands(hosts[1].GetName(), "echo two")},
		{Commands: commands("n10", "echo ten")},
		{Severity: pb.Severity_SEVERITY_ERROR, Message: "a link is down\necho injected"},
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	script := Script(ev)
	if !strings.Contains(script, "a link is down") {
		t.Errorf("what has no command is not mentioned:\n%s", script)
	}
	for address, want := range map[string]string{
		"10.20.0.1": "one\n", "10.20.0.2": "two\n", "10.20.0.10": "ten\n", "10.20.0.11": "probemesh has no commands for this host.\n",
	} {
		sh := exec.CommandContext(t.Context(), "sh")
		sh.Stdin = strings.NewReader("ip() { echo '2: eth0 inet " + address + "/16'; }\n" + script)
		if got, err := sh.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("on %s: %v; got %q, want %q of:\n%s", address, err, got, want, script)
		}
	}
}
