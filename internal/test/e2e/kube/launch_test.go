package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

var controlPlane = map[string]string{"node-role.kubernetes.io/control-plane": ""}

func TestCheckNeedsOnlyAKubeconfigAndAStockImage(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	report := c.report("check", "--image", kubeapi.StockImage).WantPass()
	wantNote(t, report, "the kubelet's port from each Node")
	wantNote(t, report, "no Node is of the control plane")
	for k, node := range c.nodes {
		got := report.Node(node.Host.Name)
		if pod := got.GetProbePod(); !got.GetWitnessing() || pod.GetHost() == nil || pod.GetHost().GetRawSockets() || pod.GetAddresses()[0] != lab.Pod(k) {
			t.Errorf("%s should have an agent that captures, and a probe pod without privilege: %v", got.GetName(), pod)
		}
		if got.GetHost().GetMachineId() != nil {
			t.Errorf("%s reports the container's machine ID", got.GetName())
		}
		if clients := node.KubeletService.Clients(); len(clients) > 0 {
			t.Errorf("the kubelet of %s was handed connections from %q", got.GetName(), clients)
		}
	}
	for _, object := range c.api.Created() {
		if strings.Contains(object, kubeapi.Token) || trust.Redact(object) != object || strings.Contains(object, `"privileged"`) {
			t.Errorf("it holds a secret, or is privileged: %s", object)
		}
	}
}

func TestTheTunnelThatTheNodesHaveIsChecked(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	c.Node(2).Firewall(lab.Input).Drop(lab.UDP(lab.PodTunnelPort))
	c.report("check").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Port: "8472/vxlan"})
}

func TestOnlyTheControlPlaneNeedsTheKubelets(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	c.nodes[1].Labels = controlPlane
	fromWorker := c.Node(1).Firewall(lab.Input).Reject(lab.From(lab.Data(2)), lab.TCP(kubeapi.KubeletPort))
	c.report("check").WantPass()
	fromWorker.Remove()
	c.Node(2).Firewall(lab.Input).Reject(lab.TCP(kubeapi.KubeletPort))
	c.report("check").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Port: "10250/tcp"})
}

func TestProbeAndNodesStartOnlyThePodsThatTheyNeed(t *testing.T) {
	c := newCluster(t, 1, 2, 3).withoutServices()
	count := func(text string) int { return strings.Count(strings.Join(c.api.Created(), ""), text) }
	c.Node(2).Firewall(lab.Input).Drop(lab.On("mgmt0")) // The cluster does not use that network.
	c.report("probe", "n1", "N2").WantPass()
	if count(`"kind":"Pod"`) != 4 || count(`"nodeName":"n3"`) != 0 {
		t.Errorf("for a pair it made %q", c.api.Created())
	}
	c.run("probe", "n1", "n9").WantComplaint(2, `no Linux Node "n9"`)
	c.run("nodes").WantStatus(0).WantOutput("n3  joined")
	if count(`"kind":"Pod"`) != 7 {
		t.Errorf("to list three nodes it made %d pods", count(`"kind":"Pod"`)-4)
	}
}

func TestPlanCreatesNothing(t *testing.T) {
	c := newCluster(t, 1, 2)
	c.nodes[2].Edit = func(n *corev1.Node) { n.Status.NodeInfo.OperatingSystem = "windows" }
	c.run("plan").WantStatus(0).WantOutput("n1  joined", "10250", "tcp://"+lab.Mgmt(254)+":6443", "nothing was checked from or to n2", "Windows")
	c.run("plan", "--manifests").WantStatus(0).WantOutput("kind: Job", "kind: Service", "nodeName: n1", "hostNetwork: true", "runAsNonRoot: true")
	c.wantNothingCreated()
}

func TestAsKubectlsPluginItNeedsNoFlag(t *testing.T) {
	c := newCluster(t, 1)
	plugin := filepath.Join(c.Dir, "kubectl-probemesh")
	if err := os.Symlink(c.CtlPath(), plugin); err != nil {
		t.Fatal(err)
	}
	c.Operator.Run("env", "KUBECONFIG="+kubeapi.Kubeconfig, plugin, "plan").WantStatus(0).WantOutput("n1  joined")
}

func TestACandidateIsCheckedAgainstTheCluster(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	c.Plain(3)
	c.Node(3).StartSSHD(22, "mount --bind /dev/null /bin/gzip")
	c.Node(3).Firewall(lab.Input).Reject(lab.TCP(kubeapi.KubeletPort))
	config := c.WriteFile("config", "User root\nIdentityFile "+lab.SSHKey+"\nUserKnownHostsFile "+lab.KnownHosts+"\n")
	hosts := c.WriteFile("hosts.ini", "[workers]\nn1 ansible_host="+lab.Data(1)+"\nn3 ansible_host="+lab.Mgmt(3)+" ip="+lab.Data(3)+"\n")
	c.report("check", "--ssh", "--ssh-config", config, "-i", hosts).WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Port: "10250/tcp"})
}

// Another source of the host's may know the name, so it is neither failed nor passed.
func TestANameThatThePodCannotResolveIsUnchecked(t *testing.T) {
	c := newCluster(t, 1).withoutServices()
	c.Node(1).SetEtc("hosts", lab.Mgmt(254)+" api")
	c.run("check", "-f", c.WriteFile("known.yaml", "version: 1\nendpoints: [tcp://api:6443]\n")).WantStatus(0).WantOutput("/etc/hosts:1")
	c.run("check", "-f", c.WriteFile("unknown.yaml", "version: 1\nendpoints: [tcp://registry:443]\n")).WantStatus(3).WantOutput("nsswitch.conf")
}
