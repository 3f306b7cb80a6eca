package spec

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestEveryProfileAsksForPaths(t *testing.T) {
	for _, name := range ProfileNames() {
		s := new(pb.Spec)
		if err := Include(s, name); err != nil || len(s.GetRules()) == 0 {
			t.Errorf("%s: %d rules, error %v", name, len(s.GetRules()), err)
		}
	}
}
