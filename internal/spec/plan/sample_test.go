package plan_test

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func byEth0(string, netip.Addr, netip.Addr) *pb.Hop {
	return &pb.Hop{NextHop: &pb.NextHop{Interface: "eth0"}}
}

// cluster is nodes in routed racks and in zones. The first three are the control plane.
type cluster struct{ nodes, racks, zones int }

func drawCluster(t *rapid.T) cluster {
	return cluster{rapid.IntRange(4, 40).Draw(t, "nodes"), rapid.IntRange(1, 8).Draw(t, "racks"), rapid.IntRange(1, 5).Draw(t, "zones")}
}

func (c cluster) plan(t *rapid.T, request *pb.Request, rules ...*pb.Rule) plan.Plan {
	request.Spec = &pb.Spec{Rules: rules}
	var hosts []*pb.Host
	for i := range c.nodes {
		record := &pb.NodeRecord{Name: fmt.Sprint("n", i), Zone: fmt.Sprint(i % c.zones)}
		if i < 3 {
			record.Roles = []string{"control-plane"}
		}
		request.Spec.Nodes = append(request.Spec.Nodes, record)
		hosts = append(hosts, host(record.Name, nic("eth0", fmt.Sprintf("10.0.%d.%d/24", i%c.racks, i+1))))
	}
	nodes := fixture.Nodes(hosts)
	roster.Match(request.Spec.Nodes, nodes)
	draft, err := fixture.Draft(nodes, request)
	if err != nil {
		t.Fatal(err)
	}
	planned, err := draft.Finish(byEth0, nil)
	if err != nil {
		t.Fatal(err)
	}
	return planned
}

type way struct{ from, to, port int }

func waysOf(planned plan.Plan) map[way]bool {
	number := func(position uint32) int {
		return int(netip.MustParsePrefix(planned.Endpoints[position].GetPrefix()).Addr().As4()[3]) - 1
	}
	ways := map[way]bool{}
	for _, row := range planned.Rows {
		for destination := range spans.Set(row.GetDestinations()).All() {
			for _, p := range row.GetPorts() {
				ways[way{number(row.GetSource()), number(destination), int(p.GetNumber())}] = true
			}
		}
	}
	return ways
}

func TestSampleCoversWhatAllPairsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, peers, seed := drawCluster(t), rapid.IntRange(1, 6).Draw(t, "peers"), rapid.Uint32().Draw(t, "seed")
		only := rapid.SampledFrom([][]string{nil, {"n3"}, {"control-plane"}}).Draw(t, "only")
		api := &pb.Rule{From: []string{"all"}, To: []string{"control-plane"}, Ports: []string{"6443"}}
		ports := rapid.SampledFrom([][]string{nil, {"10250"}}).Draw(t, "ports")
		request := &pb.Request{Ports: ports, Only: only, Sample: uint32(peers), SampleSeed: &seed}
		sampled := c.plan(t, request, api)
		some, all := waysOf(sampled), waysOf(c.plan(t, &pb.Request{Ports: ports, Only: only}, api))
		if !maps.Equal(some, waysOf(c.plan(t, request, api))) {
			t.Fatal("the seed does not repeat the sample")
		}

		for name, aspect := range map[string]struct {
			of    func(way) way
			least int
		}{
			"source":      {func(w way) way { return way{w.from, 0, w.port} }, peers},
			"destination": {func(w way) way { return way{0, w.to, w.port} }, peers},
			"subnets":     {func(w way) way { return way{w.from % c.racks, w.to % c.racks, w.port} }, 1},
			"zones":       {func(w way) way { return way{w.from % c.zones, w.to % c.zones, w.port} }, 1},
		} {
			had, possible := map[way]int{}, map[way]int{}
			for w := range all {
				if possible[aspect.of(w)]++; some[w] {
					had[aspect.of(w)]++
				}
			}
			for key, n := range possible {
				if had[key] < min(n, aspect.least) {
					t.Fatalf("%s %v has %d of %d ways", name, key, had[key], n)
				}
			}
		}

		couples := func(ways map[way]bool) uint64 {
			set := map[[2]int]bool{}
			for w := range ways {
				set[[2]int{min(w.from, w.to), max(w.from, w.to)}] = true
			}
			return uint64(len(set))
		}
		if got := sampled.Coverage; got.GetPairs() != couples(some) || got.GetAllPairs() != couples(all) {
			t.Fatalf("coverage is %v, want %d of %d", got, couples(some), couples(all))
		}
	})
}

func TestConsecutiveSeedsReachEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, peers, first := drawCluster(t), rapid.IntRange(2, 8).Draw(t, "peers"), rapid.Uint32Max(1<<31).Draw(t, "seed")
		seen := map[way]bool{}
		for run := range (c.nodes + peers - 1) / peers {
			maps.Copy(seen, waysOf(c.plan(t, &pb.Request{Ports: []string{"1"}, Sample: uint32(peers), SampleSeed: new(first + uint32(run))})))
		}
		if len(seen) != c.nodes*(c.nodes-1) {
			t.Fatalf("%d ways between %d nodes", len(seen), c.nodes)
		}
	})
}

func TestARecheckedPairIsAddedToTheSampleAndDisplacesNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, seed := drawCluster(t), rapid.Uint32().Draw(t, "seed")
		want := waysOf(c.plan(t, &pb.Request{Ports: []string{"1"}, Sample: 1, SampleSeed: &seed}))
		want[way{0, 3, 1}], want[way{3, 0, 1}] = true, true
		recheck := []*pb.Pair{{Source: "n0", Destination: "n3"}, {Source: "n1", Destination: "gone"}}
		if got := waysOf(c.plan(t, &pb.Request{Ports: []string{"1"}, Sample: 1, SampleSeed: &seed, Recheck: recheck})); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
