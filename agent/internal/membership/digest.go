package membership

import (
	"encoding/binary"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/probemesh/probemesh/internal/base/words"
)

// The answer to a ping carries the member's life and a digest of its list. That shows within seconds
// who has missed something, and the two then exchange their whole lists.

const payloadSize = 16

// membersPerDisagreement spaces those exchanges by what they cost: for each so many members, one more
// digest in a row must differ. Gossip has that long to bring the news by itself.
const membersPerDisagreement = 300

// digest is equal for two tables that list the same lives. Who has failed is left to gossip, since
// memberlist does not take another's list as proof of a death.
func (t *table) digest() (digest uint64) {
	for _, m := range t.members {
		if !m.meta.GetLeaving() {
			digest += m.meta.GetLife()
		}
	}
	return digest
}

// AckPayload implements memberlist.PingDelegate.
func (t *table) AckPayload() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	payload := binary.BigEndian.AppendUint64(nil, t.own.GetLife())
	return binary.BigEndian.AppendUint64(payload, t.digest())
}

// NotifyPingComplete implements memberlist.PingDelegate. Besides a member with another list, it finds
// one that was restarted before anybody noticed, which as a seed would take itself for the whole mesh,
// and one that is back without knowing that it was forgotten.
func (t *table) NotifyPingComplete(node *memberlist.Node, _ time.Duration, payload []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, known := t.members[words.Clean(node.Name)]
	if len(payload) != payloadSize || !known || m.meta.GetLeaving() {
		return
	}
	life, digest := binary.BigEndian.Uint64(payload), binary.BigEndian.Uint64(payload[8:])
	if digest != t.digest() {
		t.disagreements++
	} else {
		t.disagreements = 0
	}
	if life != m.meta.GetLife() || t.hasEnded(life) || t.disagreements > len(t.members)/membersPerDisagreement {
		t.disagreements = 0
		offer(t.behind, m.gossip)
	}
}
