package pods

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestAProgramThatDropsIsAFaultOnlyIfThePluginHasNoPolicy(t *testing.T) {
	for want, policies := range map[pb.Result][]map[string]any{
		pb.Result_RESULT_FAIL:         nil,
		pb.Result_RESULT_INCONCLUSIVE: {{"metadata": map[string]any{"name": "default-deny"}}},
	} {
		t.Run(want.String(), func(t *testing.T) {
			lab.NeedBPF(t)
			n := newNetwork(t, withPods)
			n.routed()
			n.Node(2).AddVeth("cilium_host", "cilium_net")
			n.Node(2).Link(lab.PodCable).DropByProgram(lab.TCEgress, lab.IPv4Frames)
			n.prepare = func(api *kubeapi.API, _ map[int]*kubeapi.Node) {
				api.Serve("/apis/cilium.io/v2/ciliumclusterwidenetworkpolicies", map[string]any{"items": policies})
			}
			report := n.check()
			if report.GetSummary().GetResult() != want {
				t.Errorf("want %v:\n%s", want, report)
			}
			if len(policies) > 0 {
				n.wantNote(report, "default-deny")
			}
		})
	}
}
