package replay

import (
	"slices"
	"testing"

	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/hops"
	"github.com/probemesh/probemesh/internal/check/loss"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// A run plans its slow probes and its hops from a part of the diagnosis.
func TestTheRulesThatARunSkipsAskForNoProbes(t *testing.T) {
	t.Parallel()
	for _, r := range recordings(t) {
		ev := load(t, r.report)
		through := func(last check.Rank) []*finding.Finding {
			c, err := diagnose.ExamineThrough(ev, last)
			if err != nil {
				t.Fatalf("%s: %v", r, err)
			}
			return c.Entries()
		}
		all := through(check.Remarks)
		for _, f := range all[len(through(loss.LastRank)):] {
			if len(f.RetrySlowly) > 0 {
				t.Errorf("%s: %s asks for slow probes too late", r, f.Code)
			}
		}
		for _, f := range all[len(through(hops.LastRank)):] {
			if slices.Contains(hops.NetworkCodes, f.Code) && len(f.Claims) > 0 {
				t.Errorf("%s: %s is found too late for its hops to be traced", r, f.Code)
			}
		}
	}
}
