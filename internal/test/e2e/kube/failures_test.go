package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestWhatStopsTheWholeRunIsSaidBeforeAnythingIsMade(t *testing.T) {
	c := newCluster(t, 1)
	c.run("check", "--context", "other").WantComplaint(2, `"other" does not exist`, "kubectl config get-contexts")
	c.run("check", "--kubeconfig", "absent").WantComplaint(2, "absent", "no such file")
	c.run("check", "--kubeconfig", c.WriteFile("empty", "")).WantComplaint(2, "no kubeconfig")
	c.run("check", "--namespace", "").WantComplaint(2, "--namespace is empty")
	c.run("check", "--mesh", "n1").WantComplaint(2, "cannot go with --mesh")
	c.Operator.Run(c.CtlPath(), "nodes", "--context", "lab").WantComplaint(2, "--context goes with --kube")

	sound := c.Operator.Must("cat", kubeapi.Kubeconfig)
	c.run("check", "--kubeconfig", c.WriteFile("stale", strings.Replace(sound, kubeapi.Token, "old", 1))).WantComplaint(3, "credentials", "renew")
	c.run("check", "--kubeconfig", c.WriteFile("down", strings.Replace(sound, ":6443", ":6444", 1))).WantComplaint(3, "connection refused", "--ssh")
	c.run("check", "-n", "typo").WantComplaint(3, `"typo" not found`, "--namespace")

	c.api.Refuse("pods", `pods "p" is forbidden: violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true)`)
	c.run("check").WantComplaint(3, "Pod Security", "enforce=privileged")
	c.api.Deny("create pods/exec", "delete pods")
	c.run("check").WantComplaint(3, "delete pods and create pods/exec in the namespace default")
	c.api.Deny("list nodes")
	c.run("check").WantComplaint(3, "cannot list nodes", "docs/pods.md")
	c.wantNothingCreated()
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func TestEachNodeThatGetsNoAgentSaysWhy(t *testing.T) {
	c := newCluster(t, 1, 2, 3, 4, 5, 6)
	c.nodes[2].Edit = func(n *corev1.Node) {
		n.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "Kubelet stopped posting node status."}
	}
	c.nodes[3].ExecError = "error dialing backend: dial tcp " + lab.Data(3) + ":10250: i/o timeout"
	c.nodes[4].Kubelet = func(p *corev1.Pod) *corev1.Event {
		p.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods", Message: "Node didn't have enough resource: pods"}
		return nil
	}
	c.nodes[5].Kubelet = func(p *corev1.Pod) *corev1.Event {
		p.Status.ContainerStatuses[0].State = waiting("ErrImagePull", "no route to the \x1b[31mregistry")
		return nil
	}
	c.nodes[6].Edit = func(n *corev1.Node) { n.Status.NodeInfo.Architecture = "s390x" }
	c.report("nodes", "--image", kubeapi.StockImage).WantErrors(
		lab.Finding{Code: "node-unreachable", Node: "n2", Text: "stopped posting"},
		lab.Finding{Code: "node-unreachable", Node: "n3", Text: "error dialing backend"},
		lab.Finding{Code: "agent-denied", Node: "n4", Text: "OutOfpods"},
		lab.Finding{Code: "agent-denied", Node: "n5", Text: "cannot pull the image"},
		lab.Finding{Code: "agent-denied", Node: "n6", Text: "probemesh-agent-linux-s390x"},
	)
}

func TestANodeWhosePluginIsDownIsStillCheckedFromItsHost(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	c.nodes[2].Edit = func(n *corev1.Node) {
		n.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady"}
	}
	c.nodes[2].Kubelet = func(p *corev1.Pod) *corev1.Event {
		if p.Spec.HostNetwork {
			return nil
		}
		p.Status.ContainerStatuses[0].State = waiting("ContainerCreating", "")
		return &corev1.Event{Reason: "NetworkNotReady", Message: "cni plugin not initialized", Count: 5}
	}
	report := c.report("check").WantErrors(lab.Finding{Code: "agent-denied", Node: "n2", Text: "cni plugin not initialized"})
	if !report.Node("n2").GetWitnessing() || report.Paths().Passed == 0 {
		t.Errorf("the hosts were not checked:\n%s", report)
	}
}

func TestAWindowsNodeIsLeftOutAndNamed(t *testing.T) {
	c := newCluster(t, 1, 2)
	c.nodes[2].Labels = map[string]string{corev1.LabelOSStable: "windows"}
	report := c.run("nodes", "-o", "json").WantStatus(0).Report()
	if wantNote(t, report, "n2: the agent does not run on Windows"); len(report.GetNodes()) != 1 {
		t.Errorf("it counts among the nodes:\n%s", report)
	}
}
