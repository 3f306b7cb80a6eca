package deploy

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// object is what these tests read of a manifest.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct{ Template struct{ Spec pod } }
}

type pod struct {
	Containers []struct {
		Args            []string
		Env             []struct{ Name, Value string }
		SecurityContext struct {
			RunAsUser    *int `yaml:"runAsUser"`
			Capabilities struct{ Add []string }
		} `yaml:"securityContext"`
	}
	Volumes []struct {
		Secret struct {
			SecretName string `yaml:"secretName"`
		}
	}
}

func objectsOf(t *testing.T, manifests, kind string) (objects []object) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var next object
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if next.Kind == kind {
			objects = append(objects, next)
		}
	}
}

// A lab host's /etc plays the pod's, which leads to the cluster's DNS. The node's own is a folder.
func TestAgentAsTheDaemonSetRunsIt(t *testing.T) {
	lab.Need(t, "setpriv")
	t.Parallel()
	container := objectsOf(t, read(t, deployFolder, "kubernetes/base/agent.yaml"), "DaemonSet")[0].Spec.Template.Spec.Containers[0]
	if user := container.SecurityContext.RunAsUser; user == nil || *user != 0 {
		t.Fatal("only user 0 keeps its capabilities in a pod")
	}
	l := lab.New(t)
	l.Plain(1, 2, 3)
	const domain = "probemesh.svc.cluster.local"
	l.Operator.ServeDNS(lab.Mgmt(254), lab.Zone{
		"probemesh-agents." + domain: {lab.Mgmt(1), lab.Mgmt(2), lab.Mgmt(3)},
		"api." + domain:              {lab.Data(2)},
	}, false)
	must(t, os.Mkdir(filepath.Join(l.Dir, "etc"), 0o755))
	l.WriteFile("etc/hosts", "127.0.0.1 localhost\n"+lab.Data(1)+" api\n")
	l.WriteFile("etc/resolv.conf", "")
	for k := 1; k <= 3; k++ {
		node := l.Node(k)
		if k != 3 { // The cluster's DNS is out of n3's reach.
			node.SetEtc("resolv.conf", "search "+domain, "nameserver "+lab.Mgmt(254))
		}
		node.ServeTCP(10250)
		inLab := strings.NewReplacer("/etc/probemesh/", "", "/host/", "", "$(NODE_NAME)", node.Name, "$(NODE_IP)", lab.Mgmt(k),
			"$(PROBEMESH_SEEDS_SERVICE_HOST)", lab.Data(254)) // No proxy answers there.
		startConfined(node, 0, container.SecurityContext.Capabilities.Add, append([]string{l.AgentPath()}, each.Map(container.Args, inLab.Replace)...))
	}
	l.Operator.SetEtc("resolv.conf", "search "+domain, "nameserver "+lab.Mgmt(254))
	ctl := l.Operator.Ctl("--mesh", "probemesh-agents")
	ctl.AwaitNodes(3)

	named := l.WriteFile("named.yaml", "version: 1\nendpoints: [tcp://api:10250]\n")
	ctl.Run("check", "-f", named).WantStatus(0).WantOutput(lab.Data(1)+" (n1)", "name from /etc/hosts:2")

	spec := l.WriteFile("probemesh.yaml", read(t, deployFolder, "kubernetes/base/probemesh.yaml"))
	wantNote(t, ctl.Report("check", "-f", spec).WantPass(), "an agent in a container does not see the host's")
	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(10250))
	blocked := ctl.Report("check", "-f", spec).WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: "tcp dport 10250"})
	if why := blocked.Node("n2").GetDrops().GetNoReasons(); why != "" && lab.HasBPF() {
		t.Errorf("the kernel was not asked: %s", why)
	}
}

func TestAgentRefusesAnEmptyHostEtc(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Operator.Run(l.AgentPath(), "--token-file", "agent.token", "--host-etc", ".").WantComplaint(2, "--host-etc", "hosts", "mount")
}
