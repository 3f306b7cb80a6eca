package hosts_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestTheLoginAddressMustLeadToTheNode(t *testing.T) {
	for address, want := range map[string]struct{ fails, noted bool }{
		"192.0.2.2":    {},
		"192.0.2.1":    {fails: true},
		"192.0.2.22":   {fails: true},
		"203.0.113.22": {noted: true}, // It may be a floating address.
	} {
		hosts := []*pb.Host{fixture.Host("n1", fixture.NIC("eth0", "192.0.2.1/24")), fixture.Host("n2", fixture.NIC("eth0", "192.0.2.2/24"))}
		spec := &pb.Spec{Nodes: []*pb.NodeRecord{{Name: "n1"}, {Name: "n2", LoginAddress: address, Origin: "hosts.ini:2"}}}
		report, err := fixture.Run(hosts, &pb.Request{Spec: spec, Ports: []string{"6443"}})
		if err == nil {
			err = diagnose.Conclude(report)
		}
		if err != nil {
			t.Fatal(err)
		}
		fails := report.GetSummary().GetResult() != pb.Result_RESULT_PASS
		named := slices.ContainsFunc(report.GetFindings(), func(f *pb.Finding) bool { return strings.Contains(f.GetMessage(), "n2 does not have "+address) })
		noted := strings.Contains(strings.Join(report.GetNotes(), "\n"), address)
		if fails != want.fails || named != want.fails || noted != want.noted {
			t.Errorf("%s: %v, %q", address, report.GetFindings(), report.GetNotes())
		}
	}
}

func TestALoginAddressThatStandsOutIsNotPassed(t *testing.T) {
	for other, want := range map[string]pb.Result{"192.0.2.1": pb.Result_RESULT_INCONCLUSIVE, "203.0.113.21": pb.Result_RESULT_PASS} {
		hosts := []*pb.Host{fixture.Host("n1", fixture.NIC("eth0", "192.0.2.1/24")), fixture.Host("n2", fixture.NIC("eth0", "192.0.2.2/24"))}
		spec := &pb.Spec{Nodes: []*pb.NodeRecord{{Name: "n1", LoginAddress: other}, {Name: "n2", LoginAddress: "203.0.113.22"}}}
		report, err := fixture.Run(hosts, &pb.Request{Spec: spec, Ports: []string{"6443"}})
		if err == nil {
			err = diagnose.Conclude(report)
		}
		if err != nil || report.GetSummary().GetResult() != want {
			t.Errorf("beside %s: got %v, %v", other, report.GetSummary(), err)
		}
	}
}
