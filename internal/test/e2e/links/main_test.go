package links

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func wantNote(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) }) {
		t.Errorf("want a note with %q:\n%s", text, report)
	}
}

// announce has a switch port speak LLDP until its host has heard it.
func announce(l *lab.Lab, host *lab.Host, card, system, name string) {
	l.Await(host.Name+" to hear LLDP", func() bool {
		host.Port(card).Announce(system, name)
		for _, link := range l.Ctl().Report("nodes").Node(host.Name).GetHost().GetLinks() {
			if link.GetName() == card {
				return link.GetSwitchPort().GetSystem() == system
			}
		}
		return false
	})
}
