package members

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// podFailures has the finding for each way in which a pod gets no agent. The message takes the
// node's name and the kind of pod, and NODE in a remedy is the name too.
var podFailures = map[pb.LoginFailure]struct {
	code            finding.Code
	message, remedy string
}{
	pb.LoginFailure_LOGIN_FAILURE_KUBELET_SILENT: {finding.NodeUnreachable, "the kubelet of %s does not report to the API server, so no %s can start there",
		"Check that the host is up, that its kubelet runs, and that it reaches the API server. If the node is gone for good, `kubectl delete node NODE` removes it."},
	pb.LoginFailure_LOGIN_FAILURE_EXEC: {finding.NodeUnreachable, "the API server cannot run a command through the kubelet of %s, though the %s runs",
		"Check that the control plane reaches the kubelet's port at the address in `kubectl get node NODE -o wide`, and accepts its certificate. `kubectl logs` and `kubectl exec` take the same way."},
	pb.LoginFailure_LOGIN_FAILURE_NOT_ADMITTED: {finding.AgentDenied, "the API server did not accept the %[2]s for %[1]s",
		"Lift the quota or the policy that it names, or give --namespace with one that has none."},
	pb.LoginFailure_LOGIN_FAILURE_NOT_SCHEDULED: {finding.AgentDenied, "%s did not keep the %s",
		"Make room there for two pods. `kubectl describe node NODE` shows what it is short of."},
	pb.LoginFailure_LOGIN_FAILURE_IMAGE: {finding.AgentDenied, "%s cannot pull the image of the %s",
		"Give --image with a busybox that the nodes have or can pull, such as from your own registry."},
	pb.LoginFailure_LOGIN_FAILURE_SANDBOX: {finding.AgentDenied, "%s cannot give the %s a sandbox",
		"Mend what the kubelet names, since other new pods there will fail alike. The network plug-in's pod is among those of `kubectl get pods -A --field-selector spec.nodeName=NODE`."},
	pb.LoginFailure_LOGIN_FAILURE_PENDING: {finding.AgentDenied, "on %s, the %s did not start in time",
		"`kubectl get events -A --field-selector source=kubelet` shows what held it up. If the node is only slow, give a longer --wait."},
	pb.LoginFailure_LOGIN_FAILURE_NO_BINARY: {finding.AgentDenied, "there is no agent for the processor of %s, to run in the %s",
		"Put that agent beside probemeshctl, or name its folder with --agent-dir. `make agents` builds them."},
	pb.LoginFailure_LOGIN_FAILURE_NOT_RUN: {finding.AgentDenied, "on %s, the %s would not run the agent",
		"Mend what the evidence names. An --image needs sh, sleep, head, gzip and chmod, as busybox has."},
}

func podFailure(c *check.Case, n *evidence.Node, pod string, failure pb.LoginFailure, reasons []string) *finding.Finding {
	kind := cmp.Or(podFailures[failure], podFailures[pb.LoginFailure_LOGIN_FAILURE_NOT_RUN])
	f := &finding.Finding{
		Code: kind.code, Where: finding.Place{Node: n.GetName()},
		Message:  fmt.Sprintf(kind.message, n.GetName(), pod),
		Evidence: append([]string(nil), reasons...),
		Remedy:   strings.ReplaceAll(kind.remedy, "NODE", shell.Quote(n.GetName())),
	}
	if trouble := c.Member(n).Trouble(); trouble != "" {
		f.Evidence = append(f.Evidence, "Its record says: "+trouble)
	}
	return f
}

func failedPods(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		switch login, pod := n.GetLogin(), n.GetProbePod(); {
		case !login.GetInPod():
		case login.GetFailure() != pb.LoginFailure_LOGIN_FAILURE_UNSPECIFIED:
			found = append(found, podFailure(c, n, "agent's pod", login.GetFailure(), login.GetReasons()))
		case pod.GetFailure() != pb.LoginFailure_LOGIN_FAILURE_UNSPECIFIED:
			found = append(found, podFailure(c, n, "probe pod", pod.GetFailure(), pod.GetReasons()))
		}
	}
	return found
}

// interruptedPods keeps a run from passing if a probe pod did not last it.
func interruptedPods(c *check.Case) (caveats []check.Caveat) {
	for _, group := range byReason(c.Nodes, func(n *evidence.Node) string { return n.GetProbePod().GetInterruption() }) {
		caveats = append(caveats, check.Caveat{Note: fmt.Sprintf("The probe pod on %s dropped out of the run: %s.", say.Nodes(group.Items), group.Key), Blocking: true})
	}
	return caveats
}

// nodesLeftOut names the Nodes that can run no agent. A run with probes says so with its plan's notes.
func nodesLeftOut(c *check.Case) (caveats []check.Caveat) {
	if request := c.Report.GetRequest(); request.GetMembersOnly() && request.GetCluster() != nil {
		for _, remark := range request.GetSpec().GetRemarks() {
			caveats = append(caveats, check.Note("%s", remark))
		}
	}
	return caveats
}
