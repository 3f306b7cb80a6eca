package replay

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestSlaveWhoseTransfersStallDoesNotPass(t *testing.T) {
	all := recordings(t)
	report := proto.CloneOf(all[slices.IndexFunc(all, func(r recording) bool { return r.String() == "a-slow-slave" })].report)
	for _, transfer := range report.GetTransfers() {
		if transfer.GetAtDestination().GetInterface() == "eth1" {
			transfer.Load.BitsPerSecond = 0
		}
	}
	if got := concluded(t, report); got.GetSummary().GetResult() != pb.Result_RESULT_INCONCLUSIVE {
		t.Errorf("want an inconclusive run, and got %s", conclusionsOf(got))
	}
}
