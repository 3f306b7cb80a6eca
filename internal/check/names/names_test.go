package names_test

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func concluded(t *testing.T, report *pb.Report) *pb.Report {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	return report
}

func TestAWrongNameFailsTheVisitsThatItLeadsAstray(t *testing.T) {
	// The endpoint is n1, by its name. Whatever the nodes reach answers them.
	for name, c := range map[string]struct {
		addresses []string // as n1, n2 and n3 resolve it
		want      []string
	}{
		"all agree":               {[]string{"10.20.0.1", "10.20.0.1", "10.20.0.1"}, nil},
		"loopback on itself":      {[]string{"127.0.1.1", "10.20.0.1", "10.20.0.1"}, nil},
		"a stale line":            {[]string{"10.20.0.1", "10.20.0.1", "10.20.0.2"}, []string{"n3"}},
		"a copy of n1's own file": {[]string{"127.0.1.1", "127.0.1.1", "10.20.0.1"}, []string{"n2"}},
	} {
		spec := &pb.Spec{Endpoints: []*pb.ExternalEndpoint{{Url: "tcp://n1:6443", From: []string{"all"}}}}
		report, err := fixture.Run(fixture.Flat(3), &pb.Request{Ports: []string{"80"}, Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		for _, alike := range each.GroupBy([]uint32{0, 1, 2}, func(i uint32) string { return c.addresses[i] }) {
			var nodes spans.Set
			for _, i := range alike.Items {
				nodes.Add(i)
			}
			resolution := &pb.Resolution{Addresses: []string{alike.Key}, Source: pb.NameSource_NAME_SOURCE_HOSTS_FILE, Origin: "/etc/hosts:2"}
			attempt := &pb.EndpointAttempt{Exchange: &pb.Exchange{End: pb.ExchangeEnd_EXCHANGE_END_ANSWERED}}
			report.Names = append(report.Names, &pb.NameAnswer{Name: "n1", Nodes: nodes, Resolution: resolution})
			report.EndpointChecks = append(report.EndpointChecks, &pb.EndpointCheck{Address: alike.Key, Nodes: nodes, Attempt: attempt})
		}
		var failed []string
		for _, result := range concluded(t, report).GetEndpointResults() {
			if result.GetVerdict() != pb.Verdict_VERDICT_PASSED {
				failed = append(failed, result.GetNodes()...)
			}
		}
		if !slices.Equal(failed, c.want) || int(report.GetSummary().GetFailed()) != len(c.want) {
			t.Errorf("%s: the visits of %v did not pass, want %v to fail; the summary is %v", name, failed, c.want, report.GetSummary())
		}
	}
}

func TestANameThatOnlyGlibcKnowsIsAWarning(t *testing.T) {
	report, err := fixture.Run(fixture.Flat(2), &pb.Request{Ports: []string{"80"}})
	if err != nil {
		t.Fatal(err)
	}
	var first spans.Set
	first.Add(0)
	report.Names = []*pb.NameAnswer{{Name: "n2", Nodes: first, Resolution: &pb.Resolution{
		Addresses: []string{"10.20.0.2"}, Source: pb.NameSource_NAME_SOURCE_GETENT, Origin: "sss (by getent)",
		Nsswitch: &pb.SwitchEffect{HostsLine: "hosts: sss files dns", GlibcOnly: true},
	}}}
	found := concluded(t, report).GetFindings()
	if len(found) != 1 || found[0].GetSeverity() != pb.Severity_SEVERITY_WARNING || found[0].GetMessage() != "on n1, only programs that use glibc can resolve n2" {
		t.Errorf("got %v, want one warning about n1", found)
	}
}
