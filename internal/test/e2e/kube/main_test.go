package kube

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestMain(m *testing.M) { lab.Main(m) }

// cluster is a lab with a pod network and an API, which no run may leave anything in.
type cluster struct {
	*lab.Lab
	api   *kubeapi.API
	nodes map[int]*kubeapi.Node
	t     *testing.T
}

func newCluster(t *testing.T, ks ...int) cluster {
	t.Helper()
	l := lab.NewPlain(t, len(ks))
	api := kubeapi.Start(l)
	return cluster{l, api, api.AddPlainNodes(l.BridgedPods(ks...)), t}
}

// withoutServices is for the tests that need none. The lab has no proxy to make them work.
func (c cluster) withoutServices() cluster {
	c.api.Deny("create services")
	return c
}

func (c cluster) run(command string, args ...string) lab.Result {
	c.t.Helper()
	result := c.api.Ctl().Run(command, args...)
	c.wantNothingLeft()
	return result
}

func (c cluster) report(command string, args ...string) lab.Report {
	c.t.Helper()
	return c.run(command, append(args, "-o", "json")...).Report()
}

func (c cluster) wantNothingLeft() {
	c.t.Helper()
	if left := c.api.Left(); len(left) > 0 {
		c.t.Errorf("left in the cluster: %q", left)
	}
}

func (c cluster) wantNothingCreated() {
	c.t.Helper()
	if created := c.api.Created(); len(created) > 0 {
		c.t.Errorf("created: %q", created)
	}
}

func wantNote(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) }) {
		t.Errorf("no note has %q: %q", text, report.GetNotes())
	}
}
