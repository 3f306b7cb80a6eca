package hops

import (
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// Linux sends one address six ICMP errors at once, and then one a second. Few routers allow less.
	burst  = 6
	refill = time.Second
	// retryPause spreads the tries of a TTL over more than a refill, lest a router's limit pass for a loss.
	retryPause = 600 * time.Millisecond
	// mostTries bounds the probes of one flow with one TTL.
	mostTries = 12

	// No step begins later than longestTrace, and there are at most mostSteps.
	longestTrace = 10 * time.Second
	mostSteps    = 64
)

// flow is a route while it is traced.
type flow struct {
	evidence.Route
	passed   bool // in the run's rounds
	copies   int
	measured bool
	askedAt  map[int]time.Time // by TTL
}

func newFlow(half evidence.HalfFlow, size int, label uint32, passed bool) *flow {
	return &flow{passed: passed, askedAt: map[int]time.Time{}, Route: evidence.Route{HalfFlow: half, Trace: &pb.FlowRoute{
		Source: half.Source.Position, Destination: half.Destination.Position, Port: half.Port.Proto(),
		SourcePort: uint32(half.SourcePort), Answer: half.Reply, Size: uint32(size), FlowLabel: label,
	}}}
}

// Tracer plans the hop probes of one run. It first measures each flow with packets that arrive or
// do not, which costs no router anything, and then asks for one TTL of each flow at a time.
type Tracer struct {
	flows            []*flow
	patience, flight time.Duration
	deadline         time.Time
	steps            int
	// spent is until when the answers so far count against a limit.
	spent map[quota]time.Time
}

// quota stands for a router's limit on errors to one sender. Which router a probe will meet is not
// known, and one router has many addresses, so all at one distance count as one.
type quota struct {
	sender *evidence.Endpoint
	ttl    int
}

// NewTracer chooses the flows to trace. patience is the run's full one.
func NewTracer(c *check.Case, patience time.Duration, now time.Time) *Tracer {
	var roundTrip time.Duration
	for _, measured := range c.RoundTrips() {
		roundTrip = max(roundTrip, measured)
	}
	return &Tracer{
		flows: chooseFlows(c), deadline: now.Add(longestTrace), spent: map[quota]time.Time{},
		patience: min(max(patience/4, 4*roundTrip), patience), flight: min(2*roundTrip, patience),
	}
}

// Next returns the next step, or false if there is nothing left to ask, or no time.
func (t *Tracer) Next(now time.Time) (Step, bool) {
	const tick = 100 * time.Millisecond
	t.steps++
	if t.steps > mostSteps || now.After(t.deadline) {
		return Step{}, false
	}
	step := Step{Start: now, patience: t.patience, Flight: t.flight}
	if unmeasured := each.Where(t.flows, func(f *flow) bool { return !f.measured }); len(unmeasured) > 0 {
		step.probes = onePerTuple(each.Map(unmeasured, func(f *flow) probe { return probe{flow: f} }))
		return step, true
	}
	wanted := t.wanted()
	for ; len(wanted) > 0 && step.Start.Before(t.deadline); step.Start = step.Start.Add(tick) {
		if step.probes = t.affordable(wanted, step.Start); len(step.probes) > 0 {
			return step, true
		}
	}
	return Step{}, false
}

// onePerTuple lets no two flows with one tuple into a step, since their packets could not be told apart.
func onePerTuple(probes []probe) []probe {
	return each.Map(each.GroupBy(probes, func(p probe) evidence.Flow { return p.Flow }), func(alike each.Group[evidence.Flow, probe]) probe { return alike.Items[0] })
}

// wanted returns all that is still to be asked. Once the routes are known, that is whatever could
// tell a lossy link from its neighbour.
func (t *Tracer) wanted() (probes []probe) {
	routes := t.Routes()
	if nobodyAnswers(routes) {
		return nil
	}
	routers := distances(routes)
	for _, f := range each.Where(t.flows, func(f *flow) bool { return hasOneRoute(f.Route) }) {
		for _, ttl := range openTTLs(f.Route, routers[subnetsOf(f.Route)]) {
			probes = append(probes, probe{f, ttl})
		}
	}
	if len(probes) > 0 {
		return probes
	}
	for _, doubt := range each.Where(newRouteMap(routes).lossyLinks(), func(l lossyLink) bool { return !l.singledOut() }) {
		for _, f := range t.flows {
			if ttl := doubt.decidingTTL(f.Route); ttl > 0 && f.Hop(ttl).GetAsked() < mostTries {
				probes = append(probes, probe{f, ttl})
			}
		}
	}
	slices.SortStableFunc(probes, func(a, b probe) int { return int(a.Hop(a.ttl).GetAsked()) - int(b.Hop(b.ttl).GetAsked()) })
	return probes
}

// nobodyAnswers reports whether every flow has been tried from end to end without a word from a router, as in a cloud.
func nobodyAnswers(routes []evidence.Route) bool {
	return !slices.ContainsFunc(routes, func(r evidence.Route) bool {
		open := openTTLs(r, 0)
		return r.LastAnswer() > 0 || len(open) > 0 && r.Hop(open[0]).GetAsked() == 0
	})
}

// affordable returns as many probes as the routers could all answer at a time.
func (t *Tracer) affordable(wanted []probe, at time.Time) (probes []probe) {
	asked, busy := map[quota]int{}, map[evidence.Flow]bool{}
	for _, p := range wanted {
		q := p.quota()
		room := int((burst*refill - max(t.spent[q].Sub(at), 0)) / refill)
		lossy := !p.Dead() && !p.Clean()
		if rested := lossy || at.Sub(p.askedAt[p.ttl]) >= retryPause; rested && !busy[p.Flow] && asked[q] < room {
			probes, busy[p.Flow] = append(probes, p), true
			asked[q]++
		}
	}
	return probes
}

// Record takes in what the nodes saw of a step that ended at a time. A flow that could not be sent
// or watched is given up.
func (t *Tracer) Record(step Step, results map[*evidence.Node]*pb.CountHopsResult, now time.Time) {
	failed := map[*flow]bool{}
	for p, seen := range step.outcomes(results) {
		switch {
		case !seen.complete:
			failed[p.flow] = true
		case p.ttl == 0:
			p.measured, p.Trace.Sent = true, uint32(p.copies)
			p.Trace.Arrived, p.Trace.Routers = min(seen.arrivals.GetPackets(), p.Trace.GetSent()), seen.arrivals.GetRouters()
		default:
			p.askedAt[p.ttl] = step.Start
			t.recordHop(p, seen.reply, now)
		}
	}
	t.flows = each.Where(t.flows, func(f *flow) bool { return !failed[f] })
	t.dropUnfaithful()
}

func (t *Tracer) recordHop(p probe, reply *pb.HopReply, now time.Time) {
	for len(p.Trace.GetHops()) < p.ttl {
		p.Trace.Hops = append(p.Trace.Hops, new(pb.RouteHop))
	}
	hop := p.Hop(p.ttl)
	hop.Asked++
	router, err := netip.ParseAddr(reply.GetRouter())
	if err != nil { // Silence costs no router anything.
		return
	}
	q := p.quota()
	t.spent[q] = now.Add(max(t.spent[q].Sub(now), 0) + refill)
	if reply.GetKind() == pb.AnswerKind_ANSWER_KIND_TIME_EXCEEDED {
		p.Trace.Unsteady = p.Trace.GetUnsteady() || hop.GetAnswered() > 0 && p.Router(p.ttl) != router
		hop.Router = router.String()
		hop.Answered++
	}
}

// dropUnfaithful gives up the ways on which crafted packets vanish although the real ones arrived,
// as answers do at a firewall that has seen no request. They would show that firewall, and not the fault.
func (t *Tracer) dropUnfaithful() {
	type way struct {
		subnets
		reply bool
	}
	wayOf := func(f *flow) way { return way{subnetsOf(f.Route), f.Reply} }
	alive := func(f *flow) bool { return !f.measured || !f.Dead() }
	for _, flows := range each.GroupBy(t.flows, wayOf) {
		if slices.ContainsFunc(flows.Items, alive) || !slices.ContainsFunc(flows.Items, func(f *flow) bool { return f.passed }) {
			continue
		}
		t.flows = slices.DeleteFunc(t.flows, func(f *flow) bool {
			// What stops one way's answers may stand before either of its subnets.
			own, refuted := wayOf(f), flows.Key
			nearby := own.reply && refuted.reply && (own.from == refuted.from || own.to == refuted.to)
			return own == refuted || nearby && !alive(f)
		})
	}
}

// Routes returns what has been learnt.
func (t *Tracer) Routes() []evidence.Route {
	return each.Map(each.Where(t.flows, func(f *flow) bool { return f.measured }), func(f *flow) evidence.Route { return f.Route })
}
