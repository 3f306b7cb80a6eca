package deploy

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// project updates a volume of one file as a kubelet does: it writes a new folder, and swaps a link to it.
func project(t *testing.T, volume, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(volume, 0o755))
	folder, err := os.MkdirTemp(volume, "..")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o440))
	must(t, os.Symlink(filepath.Base(folder), filepath.Join(volume, "..data_tmp")))
	must(t, os.Rename(filepath.Join(volume, "..data_tmp"), filepath.Join(volume, "..data")))
	if err := os.Symlink("..data/"+name, filepath.Join(volume, name)); !os.IsExist(err) {
		must(t, err)
	}
}

func TestServerAsTheDeploymentRunsItTakesUpANewSpecAndToken(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2)
	l.StartMesh()
	l.Node(2).Firewall(lab.Input).Reject(lab.TCP(2380))
	applySpec := func(text string) { project(t, filepath.Join(l.Dir, "spec"), "probemesh.yaml", "version: 1\n"+text) }
	applyToken := func() {
		project(t, filepath.Join(l.Dir, "token"), trust.OperatorFile, read(t, l.Dir, trust.OperatorFile))
	}
	applySpec("rules: [{from: all, to: all, ports: [6443]}]")
	applyToken()

	container := objectsOf(t, read(t, deployFolder, "kubernetes/base/server.yaml"), "Deployment")[0].Spec.Template.Spec.Containers[0]
	inLab := strings.NewReplacer("/etc/probemesh/", "", "/var/lib/probemesh", "history")
	var command []string
	for _, variable := range container.Env {
		command = append(command, variable.Name+"="+inLab.Replace(cmp.Or(variable.Value, l.Seed))) // The other is its node's address.
	}
	command = append(command, l.ServerPath())
	password := append(slices.Clone(command), "password")
	server := l.Operator.Start("env", append(command, each.Map(container.Args, inLab.Replace)...)...)
	server.AwaitLog("RESULT_PASS")
	ctl := l.Operator.Ctl("--server", "127.0.0.1")
	first := ctl.Report("nodes").GetId()

	applySpec("rulez: []")
	server.AwaitLog("keeping the old spec")
	applySpec("rules: [{from: all, to: all, ports: [2380]}]")
	server.AwaitLog("firewall-block")
	if strings.Contains(server.Log(), "tokens again") {
		t.Errorf("it read tokens that had not changed:\n%s", server.Log())
	}

	l.Operator.Must("rm", trust.OperatorFile, trust.AgentFile)
	l.Operator.Must(l.CtlPath(), "init")
	applyToken()
	server.AwaitLog("read the tokens again")
	ctl.Run("show", first).WantStatus(0)
	url := lab.ServerURLWith(strings.TrimSpace(l.Operator.Must("env", password...)))
	if _, runs := l.Operator.Get(url + "/api/runs"); !strings.Contains(runs, first) {
		t.Errorf("the page lists %s", runs)
	}
}
