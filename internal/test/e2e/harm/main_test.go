package harm

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// dataNetwork keeps a run off the network on which the agents gossip.
var dataNetwork = "--network=" + lab.Data(0) + "/24"

func hasNote(report lab.Report, text string) bool {
	return slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) })
}

// needSteering skips the test where BPF is out of reach, as it is in a user namespace.
func needSteering(t *testing.T, ctl lab.Ctl) {
	t.Helper()
	if !ctl.Report("nodes").GetNodes()[0].GetHost().GetSteers() {
		t.Skip("the agents cannot steer; run as root on Linux 5.9 or later")
	}
}
