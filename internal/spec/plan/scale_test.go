package plan_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// ruleForEach asks for a path to each node, from those that sources selects for it.
func ruleForEach(nodes int, sources func(node int) []string) *pb.Request {
	spec := new(pb.Spec)
	for i := range nodes {
		name := fmt.Sprint("n", i)
		spec.Nodes = append(spec.Nodes, &pb.NodeRecord{Name: name, Roles: []string{[]string{"even", "odd"}[i%2]}})
		spec.Rules = append(spec.Rules, &pb.Rule{From: sources(i), To: []string{name}, Ports: []string{"80"}})
	}
	return &pb.Request{Spec: spec}
}

func fromAll(int) []string { return []string{"all"} }

func fromANeighbour(node int) []string { return []string{fmt.Sprint("n", node^1)} }

func nodesOf(request *pb.Request) []*pb.Node {
	var hosts []*pb.Host
	for i, record := range request.GetSpec().GetNodes() {
		hosts = append(hosts, host(record.GetName(), nic("eth0", fmt.Sprintf("10.0.%d.%d/16", i/250, i%250+1))))
	}
	nodes := fixture.Nodes(hosts)
	roster.Match(request.GetSpec().GetNodes(), nodes)
	return nodes
}

// planning returns the work of planning a sample for nodes that each have a rule.
func planning(tb testing.TB, count int) func() {
	request := ruleForEach(count, fromANeighbour)
	request.Sample = 8
	nodes := nodesOf(request)
	return func() {
		draft, err := fixture.Draft(nodes, request)
		if err != nil {
			tb.Fatal(err)
		}
		planned, err := draft.Finish(byEth0, nil)
		if err != nil || len(planned.Rows) != count || planned.Coverage.GetAllPairs() != uint64(count/2) {
			tb.Fatalf("got %d rows, %v and %v, want a row for each node", len(planned.Rows), planned.Coverage, err)
		}
	}
}

func outlining(tb testing.TB, count int) func() {
	request := ruleForEach(count, fromAll)
	return func() {
		outline, err := plan.Outline(request)
		if err != nil || len(outline.GetRules()[count-1].GetSources()) != count {
			tb.Fatalf("want every node among the last rule's sources, and got the error %v", err)
		}
	}
}

var stages = map[string]func(testing.TB, int) func(){"Outline": outlining, "Sample": planning}

func TestMemoryFollowsTheSpec(t *testing.T) {
	for name, stage := range stages {
		allocated := func(nodes int) uint64 {
			var before, after runtime.MemStats
			work := stage(t, nodes)
			runtime.ReadMemStats(&before)
			work()
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if few, many := allocated(500), allocated(5000); many > 13*few {
			t.Errorf("%s: ten times the nodes and rules take %d times the memory", name, many/few)
		}
	}
}

func TestWhatWouldGrowWithTheSquareIsRefused(t *testing.T) {
	request := ruleForEach(6400, func(node int) []string { return []string{"even", fmt.Sprint("n", node)} })
	if _, err := plan.Outline(request); !errors.Is(err, plan.ErrTooManyNames) {
		t.Errorf("a long list of its own for each rule: got %v", err)
	}
	request.Spec.Rules, request.Ports, request.Sample = nil, []string{"80"}, 1000
	if _, err := fixture.Draft(nodesOf(request), request); err == nil || !strings.Contains(err.Error(), "give a smaller --sample") {
		t.Errorf("a sample of three million pairs: got %v", err)
	}
}

// BenchmarkRuleForEachNode plans for 1,000 nodes, and for ten times as many.
func BenchmarkRuleForEachNode(b *testing.B) {
	for name, stage := range stages {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", name, times), func(b *testing.B) {
				b.ReportAllocs()
				work := stage(b, 1000*times)
				for b.Loop() {
					work()
				}
			})
		}
	}
}
