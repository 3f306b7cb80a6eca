package budget

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func serviceAt(number int) Service {
	return Service{Address: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(number))}
}

// seen is what a service could tell of a run.
type seen struct {
	underWay, followUps int
	connected           bool
	unreached           int
	mostUnreached       int
	stalls              map[string]int
	gaveUp              map[string]bool // the callers that have had three stalls in a row
	stalled             bool
}

func (s *seen) ended(e *Errand, outcome Outcome) {
	if outcome == Unreached && (e.Reachable || len(s.stalls) > 0) {
		outcome = Stalled
	}
	if outcome == Unreached {
		s.unreached++
		s.mostUnreached = max(s.mostUnreached, s.unreached)
	} else if outcome != Nothing {
		s.unreached = 0
	}
	switch outcome {
	case Answered:
		clear(s.stalls)
		s.connected = true
	case Connected, Reset:
		s.connected = true
	case Stalled, TimedOut:
		s.stalls[e.Caller]++
		s.gaveUp[e.Caller] = s.gaveUp[e.Caller] || s.stalls[e.Caller] >= 3
		s.stalled = s.stalled || len(s.stalls) >= 3
	default:
	}
}

// Callers take only when they have been woken, so a missed wake-up leaves an errand open.
func TestBoundsHoldForAnyOrderOfResults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		woken, waiting := map[string]bool{}, map[string]bool{}
		b := New(func(caller string) { woken[caller] = true })
		restraints := rapid.SampledFrom([]Restraint{{}, {}, {}, {}, {}, {}, Once("once"), Never("never")})
		errands, services := make([]*Errand, rapid.IntRange(1, 120).Draw(t, "errands")), map[Service]*seen{}
		callers := rapid.IntRange(1, rapid.IntRange(1, 30).Draw(t, "callers"))
		for i := range errands {
			e := &Errand{Service: serviceAt(rapid.IntRange(0, 2).Draw(t, "service")), Restraint: restraints.Draw(t, "restraint"),
				Caller: fmt.Sprint("n", callers.Draw(t, "caller"))}
			e.StandIn, e.Reachable = e.Service == serviceAt(2), e.Service == serviceAt(1)
			errands[i], waiting[e.Caller], services[e.Service] = e, true, &seen{stalls: map[string]int{}, gaveUp: map[string]bool{}}
			b.Add(e)
		}
		outcomes := rapid.SampledFrom(rapid.SliceOfN(rapid.SampledFrom([]Outcome{Nothing, Unreached, Connected, Answered, Stalled, TimedOut, Reset}), 1, 5).Draw(t, "kinds"))

		var running []*Errand
		firsts, followUps := map[*Errand]int{}, map[*Errand]int{}
		for len(woken)+len(running) > 0 {
			step := rapid.IntRange(0, len(woken)+len(running)-1).Draw(t, "step")
			if step < len(running) {
				e, outcome := running[step], outcomes.Draw(t, "outcome")
				running = slices.Delete(running, step, step+1)
				wasFollowUp, s := e.FollowUp(), services[e.Service]
				b.Settle(e, outcome)
				if e.FollowUp() == wasFollowUp {
					s.underWay--
					s.ended(e, outcome)
				}
				if lacking := !e.StandIn && !e.FollowUp() && (outcome == TimedOut || outcome == Reset); lacking && e.withheld == "" {
					t.Fatalf("%+v lacks its follow-up, and a reason", e)
				}
				continue
			}
			caller := slices.Sorted(maps.Keys(woken))[step-len(running)]
			taken, done := b.Take(caller)
			delete(woken, caller)
			if done {
				delete(waiting, caller)
			}
			running = append(running, taken...)
			for _, e := range taken {
				s := services[e.Service]
				if e.FollowUp() {
					followUps[e]++
					s.followUps++
				} else {
					firsts[e]++
					s.underWay++
				}
				switch {
				case e.StandIn:
				case (s.stalled || s.stalls[e.Caller] >= 3) && !e.FollowUp():
					t.Fatalf("%+v was sent to a stalled service", e)
				case s.followUps > 8, s.underWay > max(8, 4*s.mostUnreached), s.mostUnreached < 3 && !s.connected && s.underWay > 3:
					t.Fatalf("the service is over its budget: %+v", s)
				}
			}
		}

		if len(waiting) > 0 {
			t.Fatalf("%v would wait for ever", waiting)
		}
		for _, e := range errands {
			tried, excused := firsts[e] == 1, e.Restraint.never || e.spared && (services[e.Service].stalled || services[e.Service].gaveUp[e.Caller])
			if firsts[e] > 1 || followUps[e] > 1 || e.Restraint.once && followUps[e] > 0 || tried == excused || !tried && e.withheld == "" {
				t.Fatalf("%+v was tried %d times and followed up %d times", e, firsts[e], followUps[e])
			}
		}
	})
}

// waves runs one errand from each caller, all that have room at once, and returns how many that was each time.
func waves(callers []string, outcome func(*Errand) Outcome) (sizes []int) {
	b := New(func(string) {})
	for _, caller := range callers {
		b.Add(&Errand{Service: serviceAt(443), Caller: caller})
	}
	for {
		var wave []*Errand
		for _, caller := range callers {
			taken, _ := b.Take(caller)
			wave = append(wave, taken...)
		}
		if len(wave) == 0 {
			return sizes
		}
		sizes = append(sizes, len(wave))
		for _, e := range wave {
			b.Settle(e, outcome(e))
		}
	}
}

func TestWaves(t *testing.T) {
	nodes := func(count int) (names []string) {
		for i := range count {
			names = append(names, fmt.Sprint("n", i+1))
		}
		return names
	}
	always := func(outcome Outcome) func(*Errand) Outcome { return func(*Errand) Outcome { return outcome } }
	timesOut := func(then Outcome) func(*Errand) Outcome {
		return func(e *Errand) Outcome {
			if e.FollowUp() {
				return then
			}
			return TimedOut
		}
	}
	for _, c := range []struct {
		name    string
		callers []string
		outcome func(*Errand) Outcome
		want    []int
	}{
		{"sound", nodes(20), always(Answered), []int{3, 8, 8, 1}},
		{"stalled", nodes(1000), timesOut(Stalled), []int{3, 3}},
		{"blocked", nodes(100), always(Unreached), []int{3, 12, 60, 25}},
		{"blocked for many", nodes(1000), always(Unreached), []int{3, 12, 60, 300, 625}},
		{"black hole for all", nodes(1000), timesOut(Answered), []int{3, 3, 8, 5}},
		{"one caller's stalls stop only that caller", strings.Fields("n1 n1 n1 n1 n1 n1 n1 n2"), timesOut(Stalled), []int{3, 3, 1, 1}},
		{"stalled, and blocked for the first callers", nodes(1000), func(e *Errand) Outcome {
			if slices.Contains(nodes(3), e.Caller) {
				return Unreached
			}
			return timesOut(Stalled)(e)
		}, []int{3, 12, 8}},
		{"stalled until its accept queue is full", nodes(1000), func(e *Errand) Outcome {
			if e.Caller == "n1" {
				return timesOut(Stalled)(e)
			}
			return Unreached
		}, []int{3, 3}},
		{"a reply without end", nodes(20), func(e *Errand) Outcome {
			if e.FollowUp() {
				return Endless
			}
			return Unfinished
		}, []int{3, 3, 8, 8, 1}},
	} {
		if got := waves(c.callers, c.outcome); !slices.Equal(got, c.want) {
			t.Errorf("%s: got waves of %v, want %v", c.name, got, c.want)
		}
	}
}
