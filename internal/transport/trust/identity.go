package trust

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"slices"
	"sync/atomic"

	"github.com/probemesh/probemesh/internal/base/each"
)

// Identity is what one end of a TLS connection presents, and whom it accepts. Its copies, and the
// configurations made from it, all follow Replace.
//
// Peers are recognised by their public key alone. Names, dates and chains play no part, so the
// control channel works between hosts whose clocks are years apart.
type Identity struct {
	ring *atomic.Pointer[[]*keys] // of the token in use, then of the spare
}

// keys is what comes of one token.
type keys struct {
	own             tls.Certificate
	operator, agent ed25519.PublicKey

	accepted context.Context // ends when the token is dropped
	drop     context.CancelFunc
}

func newKeys(own ed25519.PrivateKey, mesh Agent) *keys {
	k := &keys{own: selfSigned(own), operator: mesh.operator, agent: public(mesh.key())}
	k.accepted, k.drop = context.WithCancel(context.Background())
	return k
}

func (k *keys) same(other *keys) bool {
	return k.operator.Equal(other.operator) && k.agent.Equal(other.agent)
}

func newIdentity(ring []*keys) Identity {
	id := Identity{new(atomic.Pointer[[]*keys])}
	id.ring.Store(&ring)
	return id
}

// Identity returns the operator's side of a connection. probemesh-server has it too.
func (o Operator) Identity() Identity {
	ring := []*keys{newKeys(o.key(), o.Agent())}
	if o.spare != nil {
		ring = append(ring, newKeys(o.spare.key(), o.spare.Agent()))
	}
	return newIdentity(ring)
}

// Identity returns an agent's side of a connection.
func (a Agent) Identity() Identity {
	return newIdentity(each.Map(a.all(), func(a Agent) *keys { return newKeys(a.key(), a) }))
}

func (id Identity) held() []*keys { return *id.ring.Load() }

// Fingerprints names the token in use, then the spare.
func (id Identity) Fingerprints() []string {
	return each.Map(id.held(), func(k *keys) string { return fingerprint(k.operator) })
}

// Replace takes over the tokens of fresh, and drops all others. Only one goroutine may call it.
func (id Identity) Replace(fresh Identity) {
	old, ring := id.held(), slices.Clone(fresh.held())
	for i, k := range ring {
		if kept := slices.IndexFunc(old, k.same); kept >= 0 {
			ring[i] = old[kept]
		}
	}
	id.ring.Store(&ring)
	for _, k := range old {
		if !slices.Contains(ring, k) {
			k.drop()
		}
	}
}

// WhenDropped calls f once the token that a peer proved is no longer accepted, unless stop comes first.
func (id Identity) WhenDropped(state tls.ConnectionState, f func()) (stop func() bool) {
	k, role := id.recognise(state)
	if role == stranger { // It was dropped during the handshake.
		f()
		return func() bool { return false }
	}
	return context.AfterFunc(k.accepted, f)
}

type role int

const (
	stranger role = iota
	agentRole
	operatorRole
)

func (id Identity) recognise(state tls.ConnectionState) (*keys, role) {
	for _, k := range id.held() {
		switch {
		case presents(state, k.operator):
			return k, operatorRole
		case presents(state, k.agent):
			return k, agentRole
		}
	}
	return nil, stranger
}
