package render

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// plannedFacts wraps its lines, since the whole of a command that ssh would run must be seen.
func (p *page) plannedFacts(facts []*pb.Fact) {
	if len(facts) == 0 {
		return
	}
	p.gap()
	p.line(bold.of("Read from the inventory"))
	for _, fact := range facts {
		p.wrap(plain.f("%s: %s (%s)", fact.GetSubject(), fact.GetValue(), fact.GetOrigin()), spaces(gutter))
	}
}
