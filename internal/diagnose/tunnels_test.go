package diagnose

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestAPassWithoutPortsIsQualified(t *testing.T) {
	for name, want := range map[string]bool{"ipip": true, "esp": true, "vrrp": true, "8472/vxlan": false, "80": false} {
		notes := strings.Join(concluded(t, fixture.Report(fixture.Flat(2), name)).GetNotes(), "\n")
		if got := strings.Contains(notes, "stateful firewall"); got != want {
			t.Errorf("%s: the notes are %q", name, notes)
		}
	}
}
