package hops

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Three racks have a host each. A router's address ends in 1 to 3 if it is a leaf, and in 11 or 12 if it is a spine.
var racks = each.Map([]string{"10.0.1.1/24", "10.0.2.1/24", "10.0.3.1/24"}, func(prefix string) *evidence.Endpoint {
	return &evidence.Endpoint{Prefix: netip.MustParsePrefix(prefix)}
})

const network = "10.9.9."

// traced returns like flows between two racks. Each hop is a router, "*" for silence, or a router
// with "?" if it answered only the second time.
func traced(flows, from, to int, arrived uint32, hops string) (routes []evidence.Route) {
	for range flows {
		f := newFlow(evidence.HalfFlow{Flow: evidence.Flow{Path: evidence.Path{Source: racks[from-1], Destination: racks[to-1]}}}, 0, 0, false)
		f.Trace.Sent, f.Trace.Arrived = manyCopies, arrived
		for hop := range strings.FieldsSeq(hops) {
			router, late := strings.CutSuffix(hop, "?")
			switch {
			case hop == "*":
				f.Trace.Hops = append(f.Trace.Hops, &pb.RouteHop{Asked: lossyTries})
			case late:
				f.Trace.Hops = append(f.Trace.Hops, &pb.RouteHop{Router: network + router, Asked: 2, Answered: 1})
			default:
				f.Trace.Hops = append(f.Trace.Hops, &pb.RouteHop{Router: network + router, Asked: 1, Answered: 1})
			}
		}
		if arrived > 0 {
			f.Trace.Routers = uint32(len(f.Trace.GetHops()))
		}
		routes = append(routes, f.Route)
	}
	return routes
}

func TestWhoIsBlamed(t *testing.T) {
	const all, half = manyCopies, manyCopies / 2
	for name, test := range map[string]struct {
		routes [][]evidence.Route
		want   string
	}{
		"a dead link below a spine":  {[][]evidence.Route{traced(4, 1, 3, 0, "1 12 * * *"), traced(2, 1, 3, all, "1 11 3")}, "12"},
		"a dead link above a leaf":   {[][]evidence.Route{traced(4, 1, 3, 0, "1 * * *"), traced(2, 1, 3, all, "1 11 3")}, "1"},
		"a silent router on the way": {[][]evidence.Route{traced(4, 1, 3, 0, "1 * 3 * * *")}, "3"},
		"an answer that was withheld": {[][]evidence.Route{
			traced(2, 1, 3, 0, "1 12 * * *"), traced(2, 1, 3, 0, "1 * * *"), traced(2, 1, 3, all, "1 11 3")}, "12"},
		"a dead link below a silent spine": {[][]evidence.Route{
			traced(4, 1, 3, 0, "1 * * *"), traced(4, 2, 3, 0, "2 * * *"), traced(2, 1, 3, all, "1 11 3"), traced(2, 2, 3, all, "2 11 3")}, ""},
		"a loop":                     {[][]evidence.Route{traced(4, 1, 3, 0, "1 11 1 * * *")}, ""},
		"tracing that was cut short": {[][]evidence.Route{traced(4, 1, 3, 0, "1")}, ""},
		"a lossy link below a spine": {[][]evidence.Route{
			traced(2, 1, 3, half, "1 12 3?"), traced(2, 2, 3, half, "2 12 3"), traced(2, 1, 3, all, "1 11 3"), traced(1, 1, 2, all, "1 12 2")}, "12"},
		"a lossy link above a leaf, which hides a hop": {[][]evidence.Route{
			traced(2, 1, 3, half, "1 12? 3"), traced(1, 1, 3, half, "1 * 3"), traced(2, 1, 2, half, "1 12 2?"), traced(2, 1, 3, all, "1 11 3")}, "1"},
		"two links that the same flows cross": {[][]evidence.Route{traced(3, 1, 3, half, "1 12 3"), traced(2, 1, 3, all, "1 11 3")}, ""},
		"the first of them always answers":    {[][]evidence.Route{traced(10, 1, 3, half, "1 12 3?"), traced(2, 1, 3, all, "1 11 3")}, "12"},
		"one stray loss":                      {[][]evidence.Route{traced(1, 1, 3, all-1, "1 12 3"), traced(5, 1, 3, all, "1 11 3")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			routes := slices.Concat(test.routes...)
			f := fault{Finding: &finding.Finding{Code: finding.PacketLoss}, channels: each.Set(each.Map(routes, evidence.Route.Channel))}
			m := newRouteMap(routes)
			lossy := m.lossyLinks()
			blamed := each.Map(slices.Concat(m.deadEnds(f, lossy), m.lossySuspects(f, lossy)), func(s suspect) string {
				return strings.TrimPrefix(s.After.String(), network)
			})
			if got := strings.Join(blamed, " "); got != test.want {
				t.Errorf("blamed %q, want %q", got, test.want)
			}
		})
	}
}

// Twenty flows of one sender pass one router, which answers each probe at once.
func TestTracerKeepsToARoutersLimitAndEnds(t *testing.T) {
	begun := time.Unix(0, 0)
	tracer := &Tracer{deadline: begun.Add(longestTrace), spent: map[quota]time.Time{}}
	for i, r := range traced(20, 1, 3, manyCopies, "") {
		r.SourcePort, r.Trace.Routers = uint16(i), 1
		tracer.flows = append(tracer.flows, &flow{Route: r, measured: true, askedAt: map[int]time.Time{}})
	}
	asked, now := 0, begun
	for step, more := tracer.Next(now); more; step, more = tracer.Next(now) {
		now, asked = step.Start, asked+len(step.probes)
		if allowed := burst + int(now.Sub(begun)/refill); asked > allowed {
			t.Fatalf("%d probes after %v, and the router answers %d", asked, now.Sub(begun), allowed)
		}
		for _, p := range step.probes {
			tracer.recordHop(p, &pb.HopReply{Kind: pb.AnswerKind_ANSWER_KIND_TIME_EXCEEDED, Router: network + "1"}, now)
		}
	}
	if asked <= burst || now.After(tracer.deadline) {
		t.Errorf("%d probes in %v", asked, now.Sub(begun))
	}
}
