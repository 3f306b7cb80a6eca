package hosts

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestWhoListens(t *testing.T) {
	l := plainLab(t, 1, 2)
	l.Node(1).ServeTCPAt("127.0.0.1", 2379)
	l.Node(2).ServeTCPAt("127.0.0.1", 2379)
	l.Node(1).ServeTCP(6443)
	l.Node(2).Withhold(unix.CAP_SYS_PTRACE)
	report := l.StartMesh().Report("matrix", "--port", "2379,6443").WantErrors(
		lab.Finding{Code: "service-misbound", Node: "n1", Text: fmt.Sprintf("(pid %d", os.Getpid())},
		lab.Finding{Code: "service-misbound", Node: "n2", Text: "could not be told: the agent may not look"})
	for _, state := range report.Node("n1").GetPorts() {
		if sought := state.GetOwners() != nil; sought != (state.GetPort().GetNumber() == 2379) {
			t.Errorf("got %v, want the process of the misbound port alone", state)
		}
	}
}
