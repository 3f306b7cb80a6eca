package diagnose_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/internal/test/fixture/written"
)

// outcome returns a report's findings and then its result, such as "ERROR link-down n1" and "FAIL".
func outcome(t *testing.T, report *pb.Report) (lines []string) {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	for _, f := range report.GetFindings() {
		line := fmt.Sprintln(strings.TrimPrefix(f.GetSeverity().String(), "SEVERITY_"), f.GetCode(), f.GetNode(), f.GetWaived())
		lines = append(lines, strings.TrimSpace(line))
	}
	return append(lines, strings.TrimPrefix(report.GetSummary().GetResult().String(), "RESULT_"))
}

func TestWhatASpecAsks(t *testing.T) {
	const mac = "02:00:00:00:00:01"
	inspected := func(boots bool, addresses ...string) func(*pb.Request, []*pb.Host) {
		return func(r *pb.Request, hosts []*pb.Host) {
			hosts[0].Links[0].Mac = mac
			r.Spec.Nodes = []*pb.NodeRecord{{Name: "n1", Nics: []*pb.NicRecord{{Name: "enp1s0", Mac: mac, Inspected: true, Boots: boots, Addresses: addresses}}}}
		}
	}
	smallMTU := func(r *pb.Request, hosts []*pb.Host) { hosts[2].Links[0].Mtu, r.FailOnWarning = 1400, true }
	only := func(r *pb.Request, _ []*pb.Host) { r.Only = []string{"n2"} }
	for name, c := range map[string]struct {
		spec   string
		change func(*pb.Request, []*pb.Host)
		lose   bool // what n1 sends to n3 on the first port
		want   []string
	}{
		"a declared address":        {spec: "nodes: [{name: n1, address: 10.20.0.7}]", want: []string{"ERROR address-missing n1", "FAIL"}},
		"a network for others":      {spec: "networks: [10.20.0.0/16, {cidr: 10.9.0.0/24, roles: [n3]}]", want: []string{"ERROR address-missing n3", "FAIL"}},
		"racks of one network":      {spec: "networks: [{name: nodes, cidr: 10.20.0.0/16}, {name: nodes, cidr: 10.9.0.0/24}]", want: []string{"PASS"}},
		"a pod range on the nodes'": {spec: "podRanges: [10.20.128.0/17]", want: []string{"ERROR route-conflict", "FAIL"}},
		"the majority has the wrong MTU": {
			spec:   "networks: [{cidr: 10.20.0.0/16, mtu: 9000}]",
			change: func(_ *pb.Request, hosts []*pb.Host) { hosts[0].Links[0].Mtu = 9000 },
			want:   []string{"ERROR mtu-mismatch n2", "ERROR mtu-mismatch n3", "FAIL"},
		},

		"inspection agrees":             {change: inspected(false, "10.20.0.1"), want: []string{"PASS"}},
		"inspection missed the address": {change: inspected(false), want: []string{"ERROR inventory-mismatch n1", "FAIL"}},
		"inspection had its own lease":  {change: inspected(true, "10.9.0.1"), want: []string{"WARNING inventory-mismatch n1", "PASS"}},
		"another card by the record's name": {
			change: func(r *pb.Request, _ []*pb.Host) {
				r.Spec.Nodes = []*pb.NodeRecord{{Name: "n1", Nics: []*pb.NicRecord{{Name: "eth0", Mac: mac}}}}
			},
			want: []string{"ERROR inventory-mismatch n1", "FAIL"},
		},

		"a waiver":                      {spec: "waivers: [{code: network-block, node: n1, ports: [80], reason: known}]", lose: true, want: []string{"WARNING network-block n1 known", "PASS"}},
		"a waiver for another port":     {spec: "waivers: [{code: network-block, ports: [81], reason: known}]", lose: true, want: []string{"ERROR network-block n1", "FAIL"}},
		"a waiver for another node":     {spec: "waivers: [{code: network-block, node: n2, reason: known}]", lose: true, want: []string{"ERROR network-block n1", "FAIL"}},
		"failing on a warning":          {change: smallMTU, want: []string{"WARNING mtu-mismatch n3", "FAIL"}},
		"but not on one that is waived": {spec: "waivers: [{code: mtu-mismatch, reason: known}]", change: smallMTU, want: []string{"WARNING mtu-mismatch n3 known", "PASS"}},

		"only, and a peer is missing": {spec: "nodes: [{name: n9}]", change: only, want: []string{"ERROR node-missing n9", "FAIL"}},
		"only, and a stranger is missing": {
			spec: "nodes: [{name: n9}]\nrules: [{from: n2, to: n1, ports: [80]}, {from: n9, to: n1, ports: [80]}]", change: only,
			want: []string{"WARNING node-missing n9", "PASS"},
		},
	} {
		hosts, request := fixture.Flat(3), &pb.Request{Spec: written.Spec(c.spec)}
		if len(request.GetSpec().GetRules()) == 0 {
			request.Ports = []string{"80", "81"}
		}
		if c.change != nil {
			c.change(request, hosts)
		}
		report, err := fixture.Run(hosts, request)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if c.lose {
			fixture.LoseOnWire(report, 0, 2, 0)
		}
		if diff := cmp.Diff(c.want, outcome(t, report)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
