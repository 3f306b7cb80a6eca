package plan

import (
	"fmt"
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestLookupsGrowWithNodesAndNotPairs(t *testing.T) {
	for count, want := range map[int]int{1: 1, 64: 64, 128: 32, 5000: 4} {
		var nodes []*pb.Node
		for k := range count {
			nodes = append(nodes, &pb.Node{Name: fmt.Sprint("N", k)})
		}
		policy, err := Scope{}.Bind(nodes)
		if err != nil {
			t.Fatal(err)
		}
		askers := map[string]int{}
		for k, names := range policy.NodeNames() {
			if !slices.Contains(names, Localhost) {
				t.Fatalf("of %d nodes, number %d does not ask for localhost", count, k)
			}
			names = slices.DeleteFunc(names, IsLocalhost)
			if len(names) != want || !slices.Contains(names, fmt.Sprint("n", k)) {
				t.Fatalf("of %d nodes, number %d asks for %q; want %d names with its own", count, k, names, want)
			}
			for _, name := range names {
				askers[name]++
			}
		}
		for name, got := range askers {
			if got != want {
				t.Fatalf("of %d nodes, %d ask for %s; want %d", count, got, name, want)
			}
		}
	}
}
