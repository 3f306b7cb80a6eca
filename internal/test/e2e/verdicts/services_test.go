package verdicts

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// n3 runs nothing in both. Declared a candidate, it is not the control plane that n1 has joined.
func TestStandInDoesNotAnswerForADeadControlPlane(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 4)
		l.Node(1).ServeTCP(10250)
		controlPlane := "{name: n3, roles: [control-plane], state: candidate}"
		if broken {
			controlPlane = "{name: n3, roles: [control-plane]}"
		}

		report := check(l, `{version: 1, networks: [`+lab.DataNetwork+`], profiles: [kubeadm],
  nodes: [{name: n1, state: joined}, {name: n2, state: candidate}, `+controlPlane+`, {name: n4, state: candidate}]}`, "--only", "n4")
		wantErrorIf(broken, report, lab.Finding{Code: "service-absent", Node: "n3", Text: "nothing serves 6443/tcp"})
	})
}
