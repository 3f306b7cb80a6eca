package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func messages(report *pb.Report) []string {
	return append([]string(nil), each.Map(report.GetFindings(), (*pb.Finding).GetMessage)...)
}

func TestWhichClockIsBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		seconds []int
		want    []string
	}{
		"the coordinator is off": {[]int{9000, 9000, 9001}, nil},
		"within the error":       {[]int{0, 0, 3}, nil},
		"one":                    {[]int{60, 0, 60}, []string{"n2: the clock is 60 s behind the others"}},
		"two of five":            {[]int{0, 0, 0, 9, -9}, []string{"n4: the clock is 9 s ahead of the others", "n5: the clock is 9 s behind the others"}},
		"two nodes":              {[]int{0, 9}, []string{"the clock of n2 is 9 s ahead of that of n1"}},
		"a chain":                {[]int{0, 3, 6}, []string{"the clock of n3 is 6 s ahead of that of n1"}},
	} {
		report := fixture.Report(fixture.Flat(len(c.seconds)), "80")
		for i, n := range report.GetNodes() {
			n.Clock = &pb.Clock{Offset: durationpb.New(time.Duration(c.seconds[i]) * time.Second), Uncertainty: durationpb.New(time.Second / 2)}
		}
		if diff := cmp.Diff(c.want, messages(concluded(t, report))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestMostAgreeingAgainstEverySubset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 3
		clocks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) clock {
			return clock{offset: time.Duration(rapid.IntRange(-9, 9).Draw(t, "offset")), uncertainty: time.Duration(rapid.IntRange(0, 3).Draw(t, "error"))}
		}), 1, 6).Draw(t, "clocks")
		sets := make([]int, len(clocks)+1) // by size
		for mask := range 1 << len(clocks) {
			var set []clock
			agree := true
			for i, c := range clocks {
				if mask>>i&1 == 1 {
					agree = agree && !slices.ContainsFunc(set, func(other clock) bool { return c.surelyFrom(other) > limit })
					set = append(set, c)
				}
			}
			if agree {
				sets[len(set)]++
			}
		}
		most, unrivalled := mostAgreeing(clocks, limit)
		if n := len(most); sets[n] == 0 || n < len(clocks) && sets[n+1] > 0 || unrivalled != (sets[n] == 1) {
			t.Fatalf("got %d clocks, unrivalled %v; the sets by size are %v", n, unrivalled, sets)
		}
	})
}

func TestSlowPairsAreGroupedByWhatTheyShare(t *testing.T) {
	// The digits are the nodes on each side.
	for sides, want := range map[string][]string{
		"1 2":         {"between n1 and n2"},
		"3 1245":      {"to and from n3 eth0"},
		"12 345":      {"between n1 and n2 on one side and n3, n4 and n5 on the other"},
		"12 12345":    {"to and from n1 eth0", "to and from n2 eth0"},
		"123 123":     {"among n1, n2 and n3"},
		"12345 12345": {"across 10.20.0.0/16"},
	} {
		near, far, _ := strings.Cut(sides, " ")
		report := fixture.Report(fixture.Flat(5), "80")
		for _, row := range report.GetRows() {
			for to := range spans.Set(row.GetDestinations()).All() {
				a, b, micros := rune('1'+row.GetSource()), rune('1'+to), uint32(300)
				if strings.ContainsRune(near, a) && strings.ContainsRune(far, b) || strings.ContainsRune(near, b) && strings.ContainsRune(far, a) {
					(*spans.Set)(&row.Slow).Add(to)
					micros = 1 << 18
				}
				row.RoundTrips = append(row.RoundTrips, evidence.PackRoundTrip(micros))
			}
		}
		want = each.Map(want, func(where string) string { return "round trips " + where + " take 262 ms, and the limit is 100 ms" })
		if diff := cmp.Diff(want, messages(concluded(t, report))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", sides, diff)
		}
	}
}

func TestAProfilesLatencyLimitBindsItsOwnPairs(t *testing.T) {
	for slow, want := range map[uint32]pb.Severity{1: pb.Severity_SEVERITY_ERROR, 2: pb.Severity_SEVERITY_WARNING} {
		report, err := fixture.Run(fixture.Flat(3), &pb.Request{Spec: &pb.Spec{
			Limits: &pb.Limits{Latency: durationpb.New(100 * time.Millisecond), LatencyOrigin: "profile etcd"},
			Rules: []*pb.Rule{
				{From: []string{"n1"}, To: []string{"n2"}, Ports: []string{"2380"}, Origin: "profile etcd", FromProfile: true},
				{From: []string{"all"}, To: []string{"all"}, Ports: []string{"10250"}},
			},
		}})
		if err != nil {
			t.Fatal(err)
		}
		report.Format = evidence.Format
		for _, row := range report.GetRows() {
			row.RoundTrips = nil
			for to := range spans.Set(row.GetDestinations()).All() {
				micros := uint32(300)
				if row.GetSource() == 0 && to == slow {
					(*spans.Set)(&row.Slow).Add(to)
					micros = 1 << 18
				}
				row.RoundTrips = append(row.RoundTrips, evidence.PackRoundTrip(micros))
			}
		}
		if got := concluded(t, report).GetFindings(); len(got) != 1 || got[0].GetSeverity() != want {
			t.Errorf("slow to n%d: got %v, want one of %v", slow+1, got, want)
		}
	}
}

func TestMissingProxyExceptions(t *testing.T) {
	const (
		nodes = "10.20.0.0/16,n1,n2"
		rest  = "10.30.0.9,10.96.0.0/12,api.example,10.20.9.9"
	)
	spec := &pb.Spec{
		Vips: []string{"10.30.0.9"}, ClusterRanges: []*pb.ClusterRange{{Cidr: "10.96.0.0/12"}},
		Endpoints: []*pb.ExternalEndpoint{{Url: "tls://api.example:6443", OfCluster: true}, {Url: "https://registry.example"}, {Url: "tcp://10.20.9.9:6443", From: []string{"all"}}},
	}
	for variables, want := range map[string]string{
		"HTTPS_PROXY=p": nodes + "," + rest,
		"HTTP_PROXY=p":  "",
		"https_proxy=p NO_PROXY=10.0.0.0/8,n1,n2,.example":                "",
		"HTTPS_PROXY=p NO_PROXY=* no_proxy=" + nodes:                      strings.TrimSuffix(rest, ",10.20.9.9"),
		"HTTPS_PROXY=p NO_PROXY=10.20.*,n1:6443,n2:22," + rest:            "10.20.0.0/16,n2",
		"HTTPS_PROXY=p NO_PROXY=10.96.0.0/16,10.30.0.9,.example," + nodes: "10.96.0.0/12",
	} {
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Ports: []string{"6443"}, Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		report.Format = evidence.FormatOfNames
		env := &pb.ProxyEnvironment{User: "kubelet.service"}
		for variable := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(variable, "=")
			env.Variables = append(env.Variables, &pb.ProxyVariable{Name: name, Value: value})
		}
		for _, n := range report.GetNodes() {
			n.Proxies = &pb.Proxies{Environments: []*pb.ProxyEnvironment{env}}
		}
		got := each.Map(concluded(t, report).GetFindings(), func(f *pb.Finding) string { return strings.Fields(f.GetRemedy())[1] })
		if strings.Join(got, " | ") != want {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}
