package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSampleWidensAroundAFault(t *testing.T) {
	l := lab.NewPlain(t, 6)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl := l.StartMesh()

	sound := ctl.Report("matrix", "--port", "2379", "--sample", "2")
	if c := sound.GetCoverage(); sound.GetSummary().GetPassed() != sound.GetSummary().GetPaths() ||
		c.GetPairs() < 6 || c.GetPairs() > 9 || c.GetAllPairs() != 15 || sound.GetRequest().SampleSeed == nil ||
		!slices.ContainsFunc(sound.GetNotes(), func(note string) bool { return strings.Contains(note, "single pair") }) {
		t.Errorf("the report does not state its sample: %v\n%s", c, sound)
	}

	faulty := ctl.Report("matrix", "--port", "6443,8472/udp", "--sample", "2", "--sample-seed", "0").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress, Port: "6443/tcp"})
	if faulty.GetCoverage().GetWidenedPairs() == 0 || len(faulty.GetFindings()[0].GetPeers()) != 5 || faulty.GetSummary().GetUnchecked() > 0 {
		t.Errorf("n3 was not tried from all its peers: %v\n%s", faulty.GetCoverage(), faulty)
	}
}

func TestSampleThroughAServerIsStatedInEveryFormat(t *testing.T) {
	l := lab.NewPlain(t, 5)
	l.StartMesh()
	_, ctl := startServer(l)

	sample := []string{"--port", "2379", "--sample", "2", "--sample-seed", "7"}
	for _, format := range []string{"text", "markdown", "junit", "csv"} {
		shown := ctl.Run("matrix", append(sample, "-o", format)...).WantStatus(0)
		if !strings.Contains(strings.Join(strings.Fields(shown.Stdout), " "), "a sample of 50% of pairs") {
			t.Errorf("%s does not state the sample:\n%s", format, shown)
		}
	}
	ctl.Run("plan", sample...).WantStatus(0).WantOutput("5 of 10 pairs")

	ctl.Run("matrix", "--sample", "0").WantComplaint(badUsage, "--sample 0", "number of peers")
	ctl.Run("matrix", "--sample", "10%").WantComplaint(badUsage, "--sample", "whole number")
	ctl.Run("matrix", "--sample-seed", "7").WantComplaint(badUsage, "give --sample")
}
