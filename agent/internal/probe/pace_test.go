package probe

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPaceKeepsToTheLowerRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rates := rapid.Uint32Range(1, 5000)
		own, shared := rates.Draw(t, "own"), rates.Draw(t, "shared")
		pace, begun, sent := NewPace(own, NewPace(shared, nil)), time.Unix(0, 0), 0
		for now := begun; now.Sub(begun) < time.Second; {
			var admitted bool
			if now, admitted = pace.admit(now); admitted {
				sent++
			}
		}
		if want := int(min(own, shared)); sent < want || sent > want+want/100+2 {
			t.Fatalf("%d probes went in a second, want %d", sent, want)
		}
	})
}
