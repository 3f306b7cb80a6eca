package membership

import (
	"net/netip"
	"testing"
	"time"
)

func TestASeedThatBringsNoNewsIsJoinedEverMoreSeldom(t *testing.T) {
	var rests seedRests
	seed, now := netip.MustParseAddrPort("192.0.2.1:9046"), time.Unix(0, 0)
	isDue := func() bool { return len(rests.due([]netip.AddrPort{seed}, now)) == 1 }
	joins := 0
	for end := now.Add(time.Hour); now.Before(end); now = now.Add(lastRetry) {
		if isDue() {
			joins++
			rests.note(seed, true, now)
		}
	}
	if joins < 30 || joins > 45 {
		t.Errorf("%d joins in an hour, want about one in %s", joins, longestRest)
	}
	if rests.note(seed, false, now); !isDue() {
		t.Error("it rests after a join that failed or brought news")
	}
}
