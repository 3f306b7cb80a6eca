package membership

import "testing"

func TestAPingShowsWhoHasMissedSomething(t *testing.T) {
	a, b, c := tableOf("a", "192.0.2.1"), tableOf("b", "192.0.2.2"), tableOf("c", "192.0.2.3")
	want := func(exchange bool, when string, payload []byte) {
		t.Helper()
		a.NotifyPingComplete(b.node(), 0, payload)
		if asked := len(a.behind) > 0; asked != exchange || asked && <-a.behind != b.self {
			t.Errorf("%s: an exchange with b is asked for: %v", when, asked)
		}
	}
	for _, own := range []*table{a, b} {
		own.NotifyJoin(a.node())
		own.NotifyJoin(b.node())
	}
	want(false, "with equal lists", b.AckPayload())

	b.NotifyJoin(c.node())
	want(true, "after a join that a missed", b.AckPayload())
	want(false, "with an answer that is cut short", b.AckPayload()[:8])

	a.NotifyJoin(c.node())
	a.NotifyLeave(c.node())
	want(false, "while news of a crash spreads", b.AckPayload())

	c.announceLeaving()
	b.NotifyLeave(c.node())
	want(true, "after a leave that a took for a crash", b.AckPayload())
	a.MergeRemoteState(b.LocalState(false), false)
	want(false, "after the exchange", b.AckPayload())

	restarted := tableOf("b", "192.0.2.2")
	restarted.NotifyJoin(restarted.node())
	want(true, "after a restart", restarted.AckPayload())
}
