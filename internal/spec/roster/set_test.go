package roster

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

func TestSetsAgreeWithLists(t *testing.T) {
	var nodes []*pb.Node
	for i := range 200 {
		nodes = append(nodes, &pb.Node{Name: fmt.Sprint("n", i)})
	}
	r, err := New(nil, nodes)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		draw := func(label string) []*Member {
			return each.Map(rapid.SliceOf(rapid.IntRange(0, len(nodes)-1)).Draw(t, label), func(i int) *Member { return r.Members[i] })
		}
		one, other := draw("one"), draw("other")
		a, b := r.SetOf(one...), r.SetOf(other...)
		check := func(name string, got *Set, belongs func(inOne, inOther bool) bool) {
			want := each.Where(r.Members, func(m *Member) bool { return belongs(slices.Contains(one, m), slices.Contains(other, m)) })
			if !slices.Equal(slices.Collect(got.All()), want) || !slices.Equal(each.Where(r.Members, got.Has), want) || got.Len() != len(want) {
				t.Fatalf("%s has %q, want %d members", name, r.Names(got), len(want))
			}
			if got.Key() != r.SetOf(want...).Key() {
				t.Fatalf("%s has another key than its members", name)
			}
		}
		check("And", a.And(b), func(x, y bool) bool { return x && y })
		check("Among", r.SetOf(slices.Collect(a.Among(b))...), func(x, y bool) bool { return x && y })
		if a.Meets(b) != slices.ContainsFunc(one, b.Has) {
			t.Fatalf("Meets is %t", a.Meets(b))
		}
		if got, want := a.CountAmong(b), a.And(b).Len(); got != want {
			t.Fatalf("CountAmong is %d, want %d", got, want)
		}
		check("Union", Union(nil, a.Without(b), b.Without(a), a.And(b)), func(x, y bool) bool { return x || y })
		check("Or", a.Or(b), func(x, y bool) bool { return x || y })
		check("Without", a.Without(b), func(x, y bool) bool { return x && !y })
		check("the operand", a, func(x, _ bool) bool { return x })
	})
}
