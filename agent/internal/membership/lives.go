package membership

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Agents hand the failed members on to each other, so that a crash outlives those who saw it. To
// keep them from also handing back one that left or was forgotten, each stay in the mesh has a random
// number, its life, and they hand on the lives that have ended too. An ended life hides only a failed
// member, and one that hears of its own end takes a new life. No clocks are compared.

// mostEnded bounds the ended lives that an agent remembers.
const mostEnded = 2048

// newLife is never zero, which emptyField has.
func newLife() uint64 { return rand.Uint64() | 1 }

// Forget removes failed members. If one of the names is alive, it removes none.
func (m *Mesh) Forget(names []string) error { return m.table.forget(names) }

// catchUp does what the table asks for and may not do itself, until ctx ends.
func (m *Mesh) catchUp(ctx context.Context) {
	for {
		select {
		case <-m.table.reborn:
			_ = m.list.UpdateNode(leaveTimeout) // The news goes out even if this times out.
		case <-m.table.flooded:
			m.dropBacklog()
		case behind := <-m.table.behind:
			_, _ = m.list.Join([]string{behind.String()}) // The next ping asks again.
		case <-ctx.Done():
			return
		}
	}
}

func (t *table) forget(names []string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if m, known := t.members[name]; known && !m.failed {
			return fmt.Errorf("its gossip sees %s alive", name)
		}
	}
	for _, name := range names {
		if m, known := t.members[name]; known {
			t.end(m)
			delete(t.members, name)
			t.log.Info("forgot a member", "name", name, "address", m.gossip)
		}
	}
	return nil
}

func (t *table) end(m member) {
	t.ended[m.meta.GetLife()] = time.Now()
	t.trimEnded()
}

func (t *table) hasEnded(life uint64) bool {
	_, ended := t.ended[life]
	return ended
}

func (t *table) trimEnded() {
	if len(t.ended) > mostEnded {
		newestFirst := slices.SortedFunc(maps.Keys(t.ended), func(a, b uint64) int { return t.ended[b].Compare(t.ended[a]) })
		for _, life := range newestFirst[mostEnded:] {
			delete(t.ended, life)
		}
	}
}

// emptyField is an ended life of zero, which readers skip. memberlist does not deliver an empty state,
// and MergeRemoteState must hear of every exchange.
var emptyField, _ = proto.Marshal(&pb.GossipState{Ended: []*pb.EndedLife{{}}})

// LocalState implements memberlist.Delegate.
func (t *table) LocalState(bool) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := new(pb.GossipState)
	for _, m := range t.members {
		if m.failed {
			state.Lost = append(state.Lost, &pb.LostMember{Name: m.name, GossipAddress: m.gossip.String(), Meta: m.meta})
		}
	}
	for life, when := range t.ended {
		state.Ended = append(state.Ended, &pb.EndedLife{Life: life, Age: durationpb.New(time.Since(when))})
	}
	encoded, _ := proto.Marshal(state) // The names are clean, so it cannot fail.
	return append(encoded, emptyField...)
}

// MergeRemoteState implements memberlist.Delegate.
func (t *table) MergeRemoteState(encoded []byte, _ bool) {
	state := new(pb.GossipState)
	if proto.Unmarshal(encoded, state) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.joins >= manyJoins {
		offer(t.flooded, struct{}{})
	}
	t.joins = 0
	for _, ended := range state.GetEnded() {
		if life := ended.GetLife(); life != 0 && !t.hasEnded(life) {
			t.ended[life] = time.Now().Add(-max(ended.GetAge().AsDuration(), 0))
		}
	}
	maps.DeleteFunc(t.members, func(_ string, m member) bool { return m.failed && t.hasEnded(m.meta.GetLife()) })
	for _, lost := range state.GetLost() {
		gossip, err := netip.ParseAddrPort(lost.GetGossipAddress())
		m := member{name: words.Clean(lost.GetName()), gossip: gossip, meta: lost.GetMeta(), failed: true}
		if _, known := t.members[m.name]; err == nil && !known && !t.hasEnded(m.meta.GetLife()) && !t.isTaken(gossip) {
			t.members[m.name] = m
		}
	}
	if t.hasEnded(t.own.GetLife()) && !t.own.GetLeaving() {
		t.own.Life = newLife()
		offer(t.reborn, struct{}{})
	}
	t.trimEnded()
}

// offer sends unless a value is waiting already.
func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
