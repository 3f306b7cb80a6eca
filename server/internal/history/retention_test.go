package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestQuietRunsDoNotPushOutAChange(t *testing.T) {
	s := open(t, "", Retention{Runs: 20})
	jumbo := func(report *pb.Report) {
		for _, node := range report.GetNodes() {
			for _, link := range node.GetHost().GetLinks() {
				link.Mtu = 9000
			}
		}
	}
	for i := range 100 {
		switch id := fmt.Sprint(i); {
		case i == 5:
			must(s.Add(run(id), ordered))
		case 10 <= i && i < 20:
			must(s.Add(run(id, blocked), scheduled))
		case i >= 30:
			must(s.Add(run(id, jumbo), scheduled))
		default:
			must(s.Add(run(id), scheduled))
		}
	}
	if got, want := ids(s), "99 98 97 96 95 94 93 92 91 90 89 88 30 29 20 19 10 9 5 0"; got != want {
		t.Errorf("kept %s, want %s", got, want)
	}
}

func TestTrimKeepsWhatFitsAndTheNewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keep := Retention{Runs: rapid.IntRange(0, 20).Draw(t, "runs"), Bytes: rapid.Int64Range(0, 500).Draw(t, "bytes")}
		runs := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *pb.RunEntry {
			return &pb.RunEntry{
				StoredBytes: rapid.Uint32Range(1, 100).Draw(t, "size"), State: rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "state"),
				Origin: rapid.SampledFrom([]pb.RunOrigin{scheduled, scheduled, ordered}).Draw(t, "origin"),
			}
		}), 1, 30).Draw(t, "history")
		kept, dropped := keep.trim(runs)
		switch {
		case len(kept)+len(dropped) != len(runs) || !slices.Contains(kept, runs[len(runs)-1]):
			t.Fatalf("kept %v and dropped %v", kept, dropped)
		case len(kept) > 1 && keep.exceededBy(len(kept), sizeOf(kept)):
			t.Fatalf("kept too much: %v", kept)
		case len(dropped) > 0 && !keep.exceededBy(len(kept)+1, sizeOf(kept)+sizeOf(dropped[len(dropped)-1:])):
			t.Fatalf("dropped too much: %v", dropped)
		}
	})
}

// bulky adds about this many bytes that do not compress.
func bulky(random *rand.ChaCha8, size int) func(*pb.Report) {
	return func(report *pb.Report) {
		report.Packets = []*pb.CapturedPacket{{Data: make([]byte, size)}}
		must(random.Read(report.Packets[0].Data))
	}
}

func TestTheFileStaysNearItsBound(t *testing.T) {
	const bound = 1500 << 10
	s, random := open(t, "", Retention{Bytes: bound}), rand.NewChaCha8([32]byte{})
	for i := range 150 {
		must(s.Add(run(fmt.Sprint(i), bulky(random, rand.New(random).IntN(100<<10))), ordered))
	}
	counted := s.Usage().Bytes
	if size := must(s.file.handle.Stat()).Size(); counted > bound || counted < bound*9/10 || size > bound*3/2 {
		t.Errorf("reports of %d bytes are in a file of %d, under a bound of %d", counted, size, bound)
	}
}
