package membership

import (
	"net/netip"
	"testing"
)

func TestManySeedsTakeTurns(t *testing.T) {
	var seeds []netip.AddrPort
	for i := range byte(40) {
		seeds = append(seeds, netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, i}), 9046))
	}
	if few := drawSeeds(append(seeds[:3:3], seeds[0])); len(few) != 3 {
		t.Errorf("of three seeds, one of them given twice, it drew %v", few)
	}
	tried := map[netip.AddrPort]bool{}
	for range 100 { // A seed is missed by chance once in 10^20 times.
		drawn := drawSeeds(seeds)
		if len(drawn) != seedsAtOnce {
			t.Fatalf("drew %d seeds, want %d", len(drawn), seedsAtOnce)
		}
		for _, seed := range drawn {
			tried[seed] = true
		}
	}
	if len(tried) != len(seeds) {
		t.Errorf("only %d of %d seeds had a turn", len(tried), len(seeds))
	}
}
