package vips

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var vip, vip6 = lab.Data(100), lab.Data6(100)

var (
	declared = "vips: [" + vip + "]"
	overTCP  = "endpoints: ['tcp://" + vip + ":6443']"
)

// check runs a check of the data network with a spec of these lines.
func check(l *lab.Lab, ctl lab.Ctl, lines ...string) lab.Report {
	return ctl.Report("check", specFlags(l, lines...)...)
}

func specFlags(l *lab.Lab, lines ...string) []string {
	return []string{"-f", l.WriteFile("spec.yaml", "version: 1\n"+strings.Join(lines, "\n")+"\n")}
}

// outsider adds a host that runs no agent, on the data switch.
func outsider(l *lab.Lab, name string, addresses ...string) *lab.Host {
	h := l.NewHost(name)
	h.Plug("eth0", l.Data, addresses...)
	return h
}

func forget(l *lab.Lab) {
	for _, n := range l.Nodes() {
		n.Must("ip", "neighbor", "flush", "dev", "eth0", "nud", "all")
	}
}

func wantNote(t *testing.T, report lab.Report, parts ...string) {
	t.Helper()
	notes := strings.Join(report.GetNotes(), "\n")
	for _, part := range parts {
		if !strings.Contains(notes, part) {
			t.Errorf("no note has %q:\n%s", part, notes)
		}
	}
}

// wantSaid looks in the message and the evidence of the first finding.
func wantSaid(t *testing.T, report lab.Report, parts ...string) {
	t.Helper()
	var said string
	if findings := report.GetFindings(); len(findings) > 0 {
		said = findings[0].GetMessage() + "\n" + strings.Join(findings[0].GetEvidence(), "\n")
	}
	t.Log(said)
	for _, part := range parts {
		if !strings.Contains(said, part) {
			t.Errorf("the finding lacks %q:\n%s", part, report)
		}
	}
}
