package run

import (
	"math/rand/v2"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestRunsOfAdmissionsAnswerAsAMapWould(t *testing.T) {
	const addresses = 8
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var singles []admittedRun
		want := map[[2]uint32]*pb.Admission{}
		for _, pair := range random.Perm(addresses * addresses)[:random.IntN(addresses*addresses)] {
			source, destination := uint32(pair/addresses), uint32(pair%addresses)
			admission := &pb.Admission{Ports: []uint32{random.Uint32N(2)}}
			want[[2]uint32{source, destination}], singles = admission, append(singles, admittedRun{destination, source, source, admission})
		}
		own := tally{admitted: joinRuns(singles)}
		for pair := range uint32(addresses * addresses) {
			source, destination := pair/addresses, pair%addresses
			if got, want := own.between(source, destination), want[[2]uint32{source, destination}]; !faredAlike(got, want) {
				t.Fatalf("from %d to %d: got %v, want %v", source, destination, got, want)
			}
		}
	}
}
