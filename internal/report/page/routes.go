package page

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Way is flows that passed the same routers, and fared alike.
type Way struct {
	Title string `json:"title"`
	Lost  bool   `json:"lost,omitempty"`
	Steps []Step `json:"steps"`
}

// Step is one point on a packet's way.
type Step struct {
	Place   string    `json:"place,omitempty"` // such as "n1" or "hop 2"
	Text    string    `json:"text"`
	Details []string  `json:"details,omitempty"`
	State   stepState `json:"state"`
}

type stepState string

const (
	crossed   stepState = "crossed"
	silent    stepState = "unknown"
	suspected stepState = "suspect"
	lostThere stepState = "lost"
	unreached stepState = "unreached"
)

func newStep(state stepState, place, text string, details ...string) Step {
	details = each.Where(details, func(detail string) bool { return detail != "" })
	return Step{words.Clean(place), words.Clean(text), cleaned(details), state}
}

// mostHops bounds a way, whatever a saved report holds.
const mostHops = 32

// router is one at its position on a way.
type router struct {
	hop     int
	address string
}

func suspectsOf(report *pb.Report) map[router]bool {
	suspects := map[router]bool{}
	for _, f := range report.GetFindings() {
		for _, s := range f.GetSuspects() {
			suspects[router{int(s.GetHop()), s.GetAfter()}] = true
		}
	}
	return suspects
}

// routeWays draws the flows of one path, those that lose packets first.
func routeWays(routes []evidence.Route, suspects map[router]bool) []Way {
	answered := each.Where(routes, func(r evidence.Route) bool { return r.LastAnswer() > 0 })
	alike := each.GroupBy(answered, func(r evidence.Route) string {
		return fmt.Sprint(r.Reply, r.Dead(), r.Clean(), r.Trace.GetSize(), hopSteps(r, suspects))
	})
	slices.SortStableFunc(alike, func(a, b each.Group[string, evidence.Route]) int {
		return cmp.Compare(b.Items[0].Lost(), a.Items[0].Lost())
	})
	return each.Map(alike, func(flows each.Group[string, evidence.Route]) Way {
		first := flows.Items[0]
		from := first.Way().From
		steps := append([]Step{newStep(crossed, from.Node.GetName(), from.Addr().String())}, hopSteps(first, suspects)...)
		return Way{Title: flowsTitle(flows.Items), Lost: !first.Clean(), Steps: append(steps, arrivalSteps(flows.Items)...)}
	})
}

func flowsTitle(flows []evidence.Route) string {
	first := flows[0]
	title := words.Count(len(flows), "flow")
	if first.Reply {
		title = "answers in " + title
	}
	if first.Padded() {
		title += fmt.Sprintf(" of %d bytes", first.Trace.GetSize())
	}
	if first.HasFlows() {
		title += fmt.Sprintf(", %s port %d", words.Agree(len(flows), "with source", "one with source"), first.SourcePort)
	}
	return title
}

func hopSteps(r evidence.Route, suspects map[router]bool) (steps []Step) {
	for ttl := 1; ttl <= min(max(r.LastAnswer(), r.Routers()), mostHops); ttl++ {
		switch place, address := fmt.Sprint("hop ", ttl), r.Router(ttl); {
		case !address.IsValid():
			steps = append(steps, newStep(silent, place, "no answer"))
		case suspects[router{ttl, address.String()}] && !r.Clean():
			steps = append(steps, newStep(suspected, place, address.String(), "suspect"))
		default:
			steps = append(steps, newStep(crossed, place, address.String()))
		}
	}
	return steps
}

func arrivalSteps(flows []evidence.Route) []Step {
	var sent, arrived uint32
	for _, r := range flows {
		sent, arrived = sent+r.Trace.GetSent(), arrived+r.Trace.GetArrived()
	}
	to, tally := flows[0].Way().To, fmt.Sprintf("%d of %d arrive", arrived, sent)
	switch arrived {
	case 0:
		return []Step{newStep(lostThere, "", "not seen again"), newStep(unreached, to.Node.GetName(), to.Addr().String(), tally)}
	case sent:
		return []Step{newStep(crossed, to.Node.GetName(), to.Addr().String(), tally)}
	default:
		return []Step{newStep(suspected, to.Node.GetName(), to.Addr().String(), tally)}
	}
}
