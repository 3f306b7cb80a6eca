package e2e

import (
	"encoding/csv"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestOneRunWritesEveryFormat(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(2).Firewall(lab.Input).Drop(lab.On("eth0"), lab.TCP(6443))
	ctl := l.StartMesh()
	read := func(name string) string {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(l.Dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	junit := func() (counts struct {
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}) {
		t.Helper()
		if err := xml.Unmarshal([]byte(read("r.xml")), &counts); err != nil {
			t.Fatal(err)
		}
		return counts
	}
	const outputs = "json=r.json,junit=r.xml,markdown=r.md,csv=r.csv"

	run := ctl.Run("matrix", "--port", "6443", "-o", outputs).WantStatus(fail).WantOutput("FAIL", "firewall-block")
	if counts := junit(); counts.Failures < 2 || counts.Errors > 0 {
		t.Errorf("want the verdict and the finding to fail:\n%s", read("r.xml"))
	}
	if summary := read("r.md"); !strings.HasPrefix(summary, "## ✗ probemesh: FAIL") || !strings.Contains(summary, "`firewall-block`") {
		t.Errorf("the summary:\n%s", summary)
	}
	table := read("r.csv")
	blocked := strings.Join([]string{"path,n1,eth0", lab.Data(1), "n2,eth0", lab.Data(2), "6443/tcp,open,failed,firewall-block"}, ",")
	if _, err := csv.NewReader(strings.NewReader(table)).ReadAll(); err != nil || strings.Count(table, "\npath,") != 4 || !strings.Contains(table, blocked) {
		t.Errorf("%v; want four paths, with %s:\n%s", err, blocked, table)
	}
	l.Operator.Run(l.CtlPath(), "explain", "r.json", "-o", "text=/dev/stdout").WantStatus(fail).WantOutput(run.Stdout)

	// The workstation runs no agent.
	l.Operator.Run(l.CtlPath(), "matrix", "--mesh", "127.0.0.1", "--token-file", "operator.token", "-o", outputs).WantStatus(inconclusive)
	if counts := junit(); counts.Failures > 0 || counts.Errors != 1 || !strings.Contains(read("r.md"), "NO REPORT") || read("r.csv.stale") != table {
		t.Errorf("want the lack of a mesh as the result:\n%s%s", read("r.xml"), read("r.md"))
	}
}
