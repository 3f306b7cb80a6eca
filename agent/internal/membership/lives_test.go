package membership

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

func exchange(a, b *table) {
	fromA, fromB := a.LocalState(false), b.LocalState(false)
	a.MergeRemoteState(fromB, false)
	b.MergeRemoteState(fromA, false)
}

func (t *table) seeGo(peer *table) {
	t.NotifyJoin(peer.node())
	t.NotifyLeave(peer.node())
}

func wantFailed(t *testing.T, own *table, names ...string) {
	t.Helper()
	if got := each.Map(each.Where(own.list(), (*pb.Member).GetFailed), (*pb.Member).GetName); !slices.Equal(got, names) {
		t.Errorf("%s takes %q for failed, want %q", own.name, got, names)
	}
}

func TestWhatEndedAFailureSpreadsLikeTheFailure(t *testing.T) {
	for name, end := range map[string]func(own, gone *table){
		"forgotten": func(own, gone *table) { _ = own.forget([]string{gone.name}) },
		"left": func(own, gone *table) {
			gone.announceLeaving()
			own.seeGo(gone)
		},
		"restarted, and left": func(own, gone *table) {
			again := tableOf(gone.name, "192.0.2.99")
			again.announceLeaving()
			own.seeGo(again)
		},
	} {
		t.Run(name, func(t *testing.T) {
			own, late, gone := tableOf("own", "192.0.2.1"), tableOf("late", "192.0.2.2"), tableOf("gone", "192.0.2.3")
			own.seeGo(gone)
			exchange(own, late)
			wantFailed(t, late, "gone")

			end(own, gone)
			exchange(own, late)
			wantFailed(t, own)
			wantFailed(t, late)
		})
	}
}

func TestForgettingDoesNotHideALaterCrash(t *testing.T) {
	own, other, cutOff := tableOf("own", "192.0.2.1"), tableOf("other", "192.0.2.2"), tableOf("cut", "192.0.2.3")
	own.seeGo(cutOff)
	_ = own.forget([]string{"cut"})
	exchange(own, other)

	own.NotifyJoin(cutOff.node())
	own.NotifyPingComplete(cutOff.node(), 0, cutOff.AckPayload())
	if len(own.behind) != 1 {
		t.Fatal("nobody tells it that it was forgotten")
	}
	exchange(own, cutOff)
	own.seeGo(cutOff)
	exchange(own, other)
	wantFailed(t, own, "cut")
	wantFailed(t, other, "cut")
}

func TestALiveNameStopsAllForgetting(t *testing.T) {
	own := tableOf("own", "192.0.2.1")
	own.NotifyJoin(own.node())
	own.seeGo(tableOf("gone", "192.0.2.3"))
	if own.forget([]string{"gone", "own"}) == nil {
		t.Error("a live member was forgotten")
	}
	wantFailed(t, own, "gone")
}

func TestEndedLivesAreBounded(t *testing.T) {
	own := tableOf("own", "192.0.2.1")
	for range mostEnded + 10 {
		own.end(member{meta: &pb.GossipMeta{Life: newLife()}})
	}
	if len(own.ended) != mostEnded {
		t.Errorf("it remembers %d", len(own.ended))
	}
}
