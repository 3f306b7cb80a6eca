package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/internal/test/fixture/written"
)

func TestAddressesThatASpecLeavesOut(t *testing.T) {
	hosts := []*pb.Host{
		host("a", nic("eth0", "10.0.0.1/24", "10.0.0.11/24"), nic("eth1", "10.1.0.1/24"), nic("eth2", "10.2.0.1/24")),
		host("b", nic("eth0", "10.0.0.2/24", "10.0.0.100/32"), nic("eth1", "10.1.0.2/24"), nic("eth2", "10.2.0.2/24")),
	}
	report, err := fixture.Run(hosts, &pb.Request{Spec: written.Spec(`
vips: [10.0.0.100]
exclude: [10.1.0.0/16]
nodes: [{name: a, address: [10.0.0.11, 10.2.0.1]}]
rules: [{from: a, to: b, ports: [80], network: 10.0.0.0/15}]`)})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, x := range report.GetExclusions() {
		got = append(got, x.GetEndpoint().GetPrefix()+" "+strings.TrimPrefix(x.GetReason().String(), "EXCLUSION_REASON_"))
	}
	want := []string{"10.0.0.100/32 VIRTUAL", "10.1.0.1/24 EXCLUDED", "10.1.0.2/24 EXCLUDED", "10.0.0.1/24 NOT_DECLARED", "10.2.0.1/24 NO_RULE", "10.2.0.2/24 NO_RULE"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhichRuleDecides(t *testing.T) {
	const cluster = "profiles: [kubeadm]\nnodes: [{name: n1, roles: [control-plane], state: joined}]\n"
	for rule, want := range map[string]pb.Expectation{
		"ports: [6443]":                    pb.Expectation_EXPECTATION_SERVING,
		"ports: [6000-7000]":               pb.Expectation_EXPECTATION_SERVING,
		"ports: [1-9000], expect: blocked": pb.Expectation_EXPECTATION_SERVING,
		"ports: [6443], expect: blocked":   pb.Expectation_EXPECTATION_BLOCKED,
	} {
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: written.Spec(cluster + "rules: [{from: n2, to: n1, " + rule + "}]")})
		if err != nil {
			t.Fatal(err)
		}
		ev, _ := evidence.Load(report)
		if got := ev.Demand(evidence.Path{Source: ev.Endpoints[1], Destination: ev.Endpoints[0], Port: port.TCP(6443)}).GetExpect(); got != want {
			t.Errorf("%s: got %s, want %s", rule, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	const nodes = "nodes: [{name: n1, roles: [db]}, {name: n2, roles: [worker]}]\n"
	for text, want := range map[string]string{
		`rules: [{from: [db, wroker], to: all, ports: [80]}]`:           `:3: "wroker" is no node or role; did you mean worker?`,
		`rules: [{from: joined, to: all, ports: [80]}]`:                 ":3: the rule selects no path, since no node is joined",
		`rules: [{from: db, to: n1, ports: [80]}]`:                      "n1 is its only source and its only destination",
		`profiles: [kubeadm]`:                                           "profile kubeadm needs a node with the role control-plane, and the nodes have only",
		`networks: [{cidr: 10.20.0.0/16, roles: [osd]}]`:                `:3: "osd" is no node or role`,
		`rules: [{from: all, to: all, ports: [1-99], expect: serving}]`: "no service listens on all of 1-99/tcp",
		"networks: [{name: back, cidr: 10.20.0.0/16, roles: [db]}]\nrules: [{from: worker, to: db, ports: [80], network: back}]": "no node of the network back is worker",
		"rules:\n- {from: all, to: db, ports: [1-999]}\n- {from: n2, to: all, ports: [80], expect: blocked}":                     ":5 wants 80/tcp from n2 to n1 blocked, and",
	} {
		if _, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: written.Spec(nodes + text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// The rows, which are worked out for classes of nodes, agree with asking each rule about each path.
func TestRowsHoldWhatTheRulesAsk(t *testing.T) {
	const open, serving, blocked = pb.Expectation_EXPECTATION_OPEN, pb.Expectation_EXPECTATION_SERVING, pb.Expectation_EXPECTATION_BLOCKED
	rapid.Check(t, func(t *rapid.T) {
		hosts, role := fixture.Flat(rapid.IntRange(2, 6).Draw(t, "hosts")), rapid.SampledFrom([]string{"a", "b", "c"})
		for _, host := range hosts {
			host.Roles = rapid.SliceOfN(role, 0, 2).Draw(t, "roles")
		}
		request := &pb.Request{Spec: new(pb.Spec), Only: rapid.SampledFrom([][]string{nil, {"n2"}}).Draw(t, "only")}
		for range rapid.IntRange(1, 5).Draw(t, "rules") {
			request.Spec.Rules = append(request.Spec.Rules, &pb.Rule{
				From: []string{role.Draw(t, "from")}, To: []string{role.Draw(t, "to")}, FromProfile: true,
				Ports:  []string{rapid.SampledFrom([]string{"1/tcp", "2/tcp"}).Draw(t, "port")},
				Expect: rapid.SampledFrom([]pb.Expectation{open, serving, blocked}).Draw(t, "expect"),
			})
		}
		want := map[string]pb.Expectation{}
		for _, from := range hosts {
			for _, to := range hosts {
				for _, rule := range request.GetSpec().GetRules() {
					focus := request.Only == nil || from.GetName() == "n2" || to.GetName() == "n2"
					if from != to && focus && slices.Contains(from.GetRoles(), rule.GetFrom()[0]) && slices.Contains(to.GetRoles(), rule.GetTo()[0]) {
						key := fmt.Sprint(from.GetName(), to.GetName(), rule.GetPorts()[0])
						want[key] = max(want[key], rule.GetExpect())
					}
				}
			}
		}

		report, err := fixture.Run(hosts, request)
		if err != nil {
			t.Fatal(err)
		}
		ev, err := evidence.Load(report)
		if err != nil {
			t.Fatal(err)
		}
		got, paths := map[string]pb.Expectation{}, slices.AppendSeq(slices.Collect(ev.Paths()), ev.Barred())
		for _, path := range paths {
			expect := ev.Demand(path).GetExpect()
			if got[path.Source.Node.GetName()+path.Destination.Node.GetName()+path.Port.String()] = expect; evidence.Bars(expect) == ev.Needed(path) {
				t.Fatalf("%s is on the wrong side", path)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || len(paths) != len(want) {
			t.Fatalf("%d paths; (-want +got):\n%s", len(paths), diff)
		}
	})
}
