package diff_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestAskingLessClearsNothing(t *testing.T) {
	run := func(request *pb.Request, changes ...func(*pb.Report)) *pb.Report {
		report, err := fixture.Run(fixture.Flat(4), request)
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range changes {
			change(report)
		}
		return report
	}
	matrix := func() *pb.Request { return &pb.Request{Ports: []string{"6443"}} }
	check := func(port string, expect pb.Expectation) *pb.Request {
		return &pb.Request{Spec: &pb.Spec{Rules: []*pb.Rule{{From: []string{"all"}, To: []string{"all"}, Ports: []string{port}, Expect: expect}}}}
	}
	const open, serving, barred = pb.Expectation_EXPECTATION_OPEN, pb.Expectation_EXPECTATION_SERVING, pb.Expectation_EXPECTATION_BLOCKED
	limited := func(latency time.Duration) *pb.Request {
		request := check("6443", open)
		request.Spec.Limits = &pb.Limits{Latency: durationpb.New(latency)}
		return request
	}
	lost := func(report *pb.Report) { fixture.LoseOnWire(report, 0, 1, 0) }
	slow := func(report *pb.Report) {
		report.Rows[0].Slow, report.Rows[0].RoundTrips = []uint32{1, 1}, slices.Repeat([]byte{evidence.PackRoundTrip(900_000)}, 3)
	}
	cutBothWays := func(report *pb.Report) { lost(report); fixture.LoseOnWire(report, 1, 0, 0) }
	datagrams := func() *pb.Request { return &pb.Request{Ports: []string{"4789/udp"}} }
	// sampled is a run of a format in which not every pair had a full-size packet.
	sampled := func(report *pb.Report) { report.Format, report.Sizes = 3, nil }
	sized := func(to uint32) func(*pb.Report) {
		return func(report *pb.Report) { report.Sizes = []*pb.SizeProof{{Size: 1500, Destinations: []uint32{to, to}}} }
	}
	// carrying sends packets of several sizes from n1 to n2, of which those above the MTU vanish.
	carrying := func(mtu uint32) func(*pb.Report) {
		return func(report *pb.Report) {
			seen := &pb.Sighting{Interfaces: []string{"eth0"}, Admitted: true}
			for _, size := range []uint32{0, 1400, 1401, 1500} {
				trace := &pb.Trace{
					Destination: 1, Port: report.GetRows()[0].GetPorts()[0], SourcePorts: []uint32{40001, 40001, 40001, 40001},
					Round: 1, Purpose: pb.Purpose_PURPOSE_SIZE, Method: pb.Method_METHOD_PACKET, Size: size, Outcome: pb.Outcome_OUTCOME_SENT,
					AtSource: &pb.Testimony{Request: seen}, AtDestination: new(pb.Testimony),
				}
				if size <= mtu {
					trace.AtDestination.Request = seen
				}
				report.Traces = append(report.Traces, trace)
			}
		}
	}

	for name, c := range map[string]struct {
		from, to *pb.Report
		doubt    string // empty if it is cleared
	}{
		"open, where it had to be blocked":  {run(check("6443", barred)), run(matrix()), "did not check"},
		"open, where it had to be served":   {run(check("6443", serving), lost), run(matrix()), "did not check"},
		"a handshake, where TLS was spoken": {run(check("6443/tls", open), lost), run(matrix()), "did not check"},
		"the same, asked in other words":    {run(check("6443", open), lost), run(matrix()), ""},
		"fewer nodes expected":              {run(&pb.Request{Ports: []string{"6443"}, ExpectedCount: 5}), run(matrix()), "did not expect 5 nodes"},
		"a laxer limit":                     {run(limited(time.Millisecond), slow), run(limited(time.Second)), "laxer limit"},
		"the same limit":                    {run(limited(time.Millisecond), slow), run(limited(time.Millisecond)), ""},
		"a slow pair that is now cut":       {run(matrix(), slow), run(matrix(), cutBothWays), "nothing through"},
		"a slow pair that is now quick":     {run(matrix(), slow), run(matrix()), ""},
		"no full-size packet":               {run(datagrams(), carrying(1400)), run(datagrams(), sampled), "no full-size packet"},
		"full-size packets arrive":          {run(datagrams(), carrying(1400)), run(datagrams(), carrying(1500)), ""},
		"a routine packet arrives":          {run(datagrams(), carrying(1400)), run(datagrams(), sized(1)), ""},
		"one arrives at another peer":       {run(datagrams(), carrying(1400)), run(datagrams(), sampled, sized(2)), "no full-size packet"},
	} {
		changes := slices.DeleteFunc(compare(t, c.from, c.to).GetFindings(), func(change *pb.FindingChange) bool { return change.GetFate() == pb.Fate_FATE_APPEARED })
		if len(changes) == 0 {
			t.Errorf("%s: the first run has no finding", name)
		}
		for _, change := range changes {
			if (change.GetFate() == pb.Fate_FATE_CLEARED) != (c.doubt == "") || !strings.Contains(change.GetDetail(), c.doubt) {
				t.Errorf("%s: want the doubt %q, got %v", name, c.doubt, change)
			}
		}
	}
}

func TestAStandingFaultHasOneStateInEverySample(t *testing.T) {
	state := func(coverage *pb.Coverage, peers ...string) string {
		findings := []*pb.Finding{{Code: "firewall-block", Node: "n1", Peers: peers}}
		return diff.State(&evidence.Evidence{Report: &pb.Report{Coverage: coverage, Findings: findings}})
	}
	sample := &pb.Coverage{Pairs: 1, AllPairs: 2}
	if state(sample, "n2", "n3") != state(sample, "n4", "n5") {
		t.Error("a host's fault changes with the peers that were drawn")
	}
	if state(sample, "n2") == state(sample, "n3") || state(nil, "n2", "n3") == state(nil, "n4", "n5") {
		t.Error("faults with other peers have one state, though those were not drawn by chance")
	}
	if diff.Scope(&pb.Request{Sample: 1}) != diff.Scope(&pb.Request{Sample: 1, Recheck: []*pb.Pair{{Source: "n1", Destination: "n2"}}}) {
		t.Error("a pair that is rechecked changes the scope")
	}
}
