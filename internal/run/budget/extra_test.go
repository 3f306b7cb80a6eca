package budget

import "testing"

func TestExtraErrandsAndFollowUpsShareTheSpareConnections(t *testing.T) {
	b, connections := New(func(string) {}), 0
	run := func(e *Errand, outcome Outcome) {
		b.Add(e)
		for taken, _ := b.Take(e.Caller); len(taken) > 0; taken, _ = b.Take(e.Caller) {
			if connections++; e.FollowUp() {
				connections, outcome = connections+1, Answered
			}
			b.Settle(e, outcome)
		}
	}
	run(&Errand{Caller: "n1"}, TimedOut)
	run(&Errand{Caller: "n1", Extra: true}, TimedOut)
	for range 2 * Spare {
		run(&Errand{Caller: "n1", Extra: true}, Answered)
	}
	run(&Errand{Caller: "n2"}, TimedOut)
	if want := 2 + Spare; connections != want || b.Room(Service{}) != 0 {
		t.Errorf("got %d connections and room for %d, want %d and none", connections, b.Room(Service{}), want)
	}
}
