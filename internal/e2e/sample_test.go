package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/lab"
)

func TestSampleWidensAroundAFault(t *testing.T) {
	t.Parallel()
	l := plainLab(t, 6)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl := l.StartMesh()

	sound := ctl.Report("matrix", "--port", "2379", "--sample", "2")
	if c := sound.GetCoverage(); sound.GetSummary().GetPassed() != sound.GetSummary().GetPaths() ||
		c.GetPairs() < 6 || c.GetPairs() > 7 || c.GetAllPairs() != 15 || sound.GetRequest().SampleSeed == nil ||
		!slices.ContainsFunc(sound.GetNotes(), func(note string) bool { return strings.Contains(note, "single pair") }) {
		t.Errorf("the report does not state its sample: %v\n%s", c, sound)
	}

	faulty := ctl.Report("matrix", "--port", "6443,8472/udp", "--sample", "2", "--sample-seed", "0").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress, Port: "6443/tcp"})
	if faulty.GetCoverage().GetWidenedPairs() == 0 || len(faulty.GetFindings()[0].GetPeers()) != 5 || faulty.GetSummary().GetUnchecked() > 0 {
		t.Errorf("n3 was not tried from all its peers: %v\n%s", faulty.GetCoverage(), faulty)
	}
}
