package membership

import (
	"bytes"
	"errors"

	"github.com/hashicorp/memberlist"
)

func newKeyring(key, spare []byte) (*memberlist.Keyring, error) {
	ring := new(memberlist.Keyring)
	return ring, rekey(ring, key, spare)
}

// Rekey makes gossip encrypt with key, and accept only that and spare, which may be nil.
func (m *Mesh) Rekey(key, spare []byte) error { return rekey(m.keyring, key, spare) }

func rekey(ring *memberlist.Keyring, key, spare []byte) error {
	err := errors.Join(ring.AddKey(key), ring.UseKey(key))
	// Removing any key but the last would shift a slice that memberlist reads without its lock.
	// So the spare goes too if a stale key precedes it, which no step of a rotation brings about.
	for keys := ring.GetKeys(); len(keys) > 2 || len(keys) == 2 && !bytes.Equal(keys[1], spare); keys = ring.GetKeys() {
		err = errors.Join(err, ring.RemoveKey(keys[len(keys)-1]))
	}
	if spare != nil {
		err = errors.Join(err, ring.AddKey(spare))
	}
	return err
}
