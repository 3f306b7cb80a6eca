package watch

import (
	"flag"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are processors.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	lab.Main(m)
}

const (
	badUsage     = command.StatusUsage
	inconclusive = command.StatusInconclusive
)

// site is a lab with a server on the operator's workstation.
type site struct {
	*lab.Lab
	t   *testing.T
	ctl lab.Ctl
}

func newSite(t *testing.T, nodes ...int) site {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Plain(nodes...)
	return site{l, t, l.Operator.Ctl("--server", "127.0.0.1")}
}

// writeSpec writes the one spec file, with a rule on the data network.
func (s site) writeSpec(rule string) string {
	return s.WriteFile("spec.yaml", "version: 1\nnetworks: ["+lab.DataNetwork+"]\nrules: [{"+rule+"}]\n")
}

const allOn6443 = "from: all, to: all, ports: [6443]"

// get reads what takes no password.
func (s site) get(path string) string {
	s.t.Helper()
	return s.fetch(lab.ServerURL, path)
}

func (s site) page(server *lab.Process, path string) string {
	s.t.Helper()
	return s.fetch(server.PageURL(), path)
}

func (s site) fetch(url, path string) string {
	s.t.Helper()
	status, body := s.Operator.Get(url + path)
	if status != http.StatusOK {
		s.t.Fatalf("%s: status %d: %s", path, status, body)
	}
	return body
}

// sum adds the series of a metric that have all of the labels, each written name="value".
func (s site) sum(metric string, labels ...string) (total float64) {
	s.t.Helper()
	for line := range strings.Lines(s.get("/metrics")) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if line[:strings.IndexAny(line, " {")] != metric || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		if err != nil {
			s.t.Fatal(err)
		}
		total += value
	}
	return total
}

func (s site) want(value float64, metric string, labels ...string) {
	s.t.Helper()
	if got := s.sum(metric, labels...); got != value {
		s.t.Errorf("%s%s is %v, want %v", metric, labels, got, value)
	}
}

func (s site) wantResult(result string) {
	s.t.Helper()
	s.want(1, "probemesh_check_result", `result="`+result+`"`)
}

func (s site) runs() float64 { return s.sum("probemesh_runs_total", `origin="scheduled"`) }

// awaitRuns waits until count scheduled runs have ended in all.
func (s site) awaitRuns(count float64) {
	s.t.Helper()
	s.Await("scheduled runs", func() bool { return s.runs() >= count })
}
