package causes

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestExplainReport(t *testing.T) {
	l := flat(t, 3)
	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(2380))
	report := matrix(l, "2380").WantErrors(blockedAtN2)
	for _, n := range l.Nodes() {
		n.Agent().Stop()
	}
	wantSameReplay(t, l, report)
	explain(t, l, report).WantStatus(fail).WantOutput("firewall-block", "n2", "2380/tcp")

	// With its findings cut out, the report must still yield them.
	paths := report.Paths()
	report.Findings, report.Verdicts = nil, nil
	report.Run.Stdout = protojson.Format(report.Report)
	explain(t, l, report, "-o", "json").Report().WantErrors(blockedAtN2).WantPaths(paths)
}

func TestExplainCode(t *testing.T) {
	l := flat(t, 0)
	unwrapped := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, entry := range finding.Catalogue {
		result := l.Operator.Run(l.CtlPath(), "explain", string(entry.Code))
		result.Stdout = unwrapped(result.Stdout)
		result.WantStatus(pass).WantOutput(string(entry.Code), unwrapped(entry.Meaning), unwrapped(entry.Remedy))
	}
	l.Operator.Run(l.CtlPath(), "explain", "no-such-code").WantComplaint(badUsage, "no-such-code")
}
