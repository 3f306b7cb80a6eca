//go:build kubernetes

package kubelets

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// The steps share one cluster, which takes minutes to start.
func TestOnRealKubelets(t *testing.T) {
	needPrograms(t)
	lab.InGuest(t, 70*time.Minute, func(l *lab.Lab) {
		c := startCluster(t, l)
		c.passesWhenSound()
		c.namesEachFault()
		c.saysWhyItCannotStart()
		c.cleansUp()
		c.manifestsComeUpWithoutPodNetwork()
	})
}

// start allows for an emulator, in which an answer can take seconds.
func (c *cluster) start(command string, args ...string) *lab.Process {
	flags := []string{command, "--kube", "--kubeconfig=kubeconfig", "--context=" + user, "--wait=10m", "--timeout=10m"}
	if command != "nodes" {
		flags = append(flags, "--probe-timeout=3s")
	}
	return c.Operator.Start(c.CtlPath(), slices.Concat(flags, args)...)
}

// report logs what a user would read, and demands that the run has left nothing.
func (c *cluster) report(title, command string, args ...string) lab.Report {
	c.t.Helper()
	result := c.start(command, append(args, "-o", "json", "-o", "text=report.txt")...).Wait()
	c.t.Logf("%s:\n%s", title, c.Operator.Run("cat", "report.txt").Stdout)
	c.wantNothingLeft()
	return result.Report()
}

func (c *cluster) left() string {
	return c.kubectl("get", "jobs,services,pods", "-A", "-l", "app.kubernetes.io/name=probemesh", "-o", "name").WantStatus(0).Stdout
}

func (c *cluster) wantNothingLeft() {
	c.t.Helper()
	if left := c.left(); left != "" {
		c.t.Errorf("left in the cluster:\n%s", left)
	}
}

func (c *cluster) passesWhenSound() {
	report := c.report("a sound cluster", "check").WantPass()
	if gaps := report.GetRequest().GetCluster().GetGaps(); len(gaps) > 0 {
		c.t.Errorf("the rights in rights.yaml do not suffice: %v", gaps)
	}
	for _, node := range report.GetNodes() {
		if !node.GetWitnessing() || !node.GetHost().GetSteers() || node.GetHost().GetHostname().GetValue() != node.GetName() {
			c.t.Errorf("the agent of %s lacks a capability, or does not see its host", node.GetName())
		}
	}
}

func (c *cluster) namesEachFault() {
	for _, fault := range []struct {
		name        string
		node        int
		plant, mend string
		code        string
	}{
		{"forwarding is off", 2, "echo 0 >/proc/sys/net/ipv4/ip_forward", "echo 1 >/proc/sys/net/ipv4/ip_forward", "forwarding-off"},
		{"the forward chain drops", 3, "iptables -I FORWARD -i flannel.1 -j DROP", "iptables -D FORWARD -i flannel.1 -j DROP", "firewall-block"},
		{
			"a pod route is missing", 2, "ip route del " + lab.PodRange(3),
			"ip route add " + lab.PodRange(3) + " via " + strings.TrimSuffix(lab.PodRange(3), "/24") + " dev flannel.1 onlink", "route-conflict",
		},
		{
			"a tunnel has the wrong endpoint", 3, "bridge fdb replace " + lab.PodTunnelMAC(2) + " dev flannel.1 dst " + lab.Data(99),
			"bridge fdb replace " + lab.PodTunnelMAC(2) + " dev flannel.1 dst " + lab.Data(2), "overlay-mismatch",
		},
		{"the tunnel's port is shut", 2, "iptables -I INPUT -p udp --dport 8472 -j DROP", "iptables -D INPUT -p udp --dport 8472 -j DROP", "firewall-block"},
		{"a proxy has stopped", 3, "kill -STOP $(cat n3-kube-proxy.pid)", "kill -CONT $(cat n3-kube-proxy.pid)", "service-rules"},
	} {
		node := c.Node(fault.node)
		node.Must("sh", "-c", fault.plant)
		c.report(fault.name+" on "+node.Name, "check").WantErrors(lab.Finding{Code: fault.code, Node: node.Name})
		node.Must("sh", "-c", fault.mend)
	}
}

func (c *cluster) saysWhyItCannotStart() {
	c.start("check", "--context="+stranger).Wait().WantComplaint(3, `cannot list resource "nodes"`)
	c.start("check", "--namespace=kube-system").Wait().WantComplaint(3, "you may not create pods")
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	c.until("get", "-n", "strict", "serviceaccount", "default")
	c.start("check", "--context="+admin, "--namespace=strict").Wait().WantComplaint(3, "Pod Security")
	manifests := c.WriteFile("run.yaml", c.start("plan", "--manifests", "--namespace=strict").Wait().WantStatus(0).Stdout)
	c.kubectl("create", "--dry-run=server", "-f", manifests, "-l", "app.kubernetes.io/component=probe").WantStatus(0)

	everywhere := func(text string) (first, second, third lab.Finding) {
		on := func(node string) lab.Finding { return lab.Finding{Code: "agent-denied", Node: node, Text: text} }
		return on("n1"), on("n2"), on("n3")
	}
	c.report("an image that cannot be pulled", "nodes", "--image=registry.test/absent:1").WantErrors(everywhere("cannot pull"))
	c.loadOwnImage()
	c.report("an image without a shell", "nodes", "--image="+ownImage).WantErrors(everywhere("executable file not found"))

	shut := c.Node(2).Firewall(lab.Input).Drop(lab.TCP(kubeapi.KubeletPort))
	c.Node(3).Must("mv", "/var/lib/networks/pods.conf", "/var/lib/pods.conf")
	c.Operator.Run("ss", "--kill", "dst", lab.Data(2)+":10250")
	c.report("a kubelet out of reach on n2, and no plug-in on n3", "check").WantErrors(
		lab.Finding{Code: "node-unreachable", Node: "n2", Text: "10250"}, lab.Finding{Code: "agent-denied", Node: "n3", Text: "cni plugin not initialized"})
	shut.Remove()
	c.Node(3).Must("mv", "/var/lib/pods.conf", "/var/lib/networks/pods.conf")
}

func (c *cluster) cleansUp() {
	ctl := c.start("check")
	c.slowly("the run's pods", func() bool { return strings.Contains(c.left(), "pod/") })
	ctl.Signal(os.Interrupt)
	ctl.Wait().WantComplaint(3, "interrupted")
	c.wantNothingLeft()

	// A silent port keeps this run going until its Services are seen.
	silence := c.Node(2).Firewall(lab.Input).Drop(lab.TCP(9999))
	ctl = c.start("check", "--port=9999", "--probe-timeout=30s")
	c.slowly("the run's Services", func() bool { return strings.Contains(c.left(), "service/") })
	ctl.Kill()
	killed := time.Now()
	c.slowly("the cluster to remove what the run has left", func() bool { return c.left() == "" })
	c.t.Logf("nothing was left %s after kill -9", time.Since(killed).Round(time.Second))
	silence.Remove()
}

func (c *cluster) manifestsComeUpWithoutPodNetwork() {
	c.kubectl("delete", "-n", "kube-system", "pod/dns", "--now").WantStatus(0)
	for _, node := range c.Nodes() {
		node.Must("rm", "/var/lib/networks/pods.conf")
		node.Link(lab.PodTunnel).Down()
	}
	c.daemon(c.Operator, "kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
	c.Operator.Must("cp", trust.AgentFile, trust.OperatorFile, "deploy/base")
	c.kubectl("apply", "--validate=false", "-k", "deploy/base").WantStatus(0)
	c.until("wait", "-n", "probemesh", "--for=condition=Available", "--timeout=1m", "deployment/probemesh-server")
	c.Operator.Ctl("--mesh", lab.Data(1)).Report("matrix", "--port=10250", "--network", lab.DataNetwork, "--expect-nodes=3", "--wait=5m", "--probe-timeout=3s").WantPass()
	c.slowly("the server's own run to pass", func() bool {
		return strings.Contains(c.kubectl("logs", "-n", "probemesh", "deployment/probemesh-server").Stdout, "RESULT_PASS")
	})
}
