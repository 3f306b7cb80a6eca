package say

import (
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// RunTime returns when a run began, by the coordinator's clock, for a search of a switch's logs.
func RunTime(report *pb.Report) string {
	return report.GetStarted().AsTime().Format(time.DateTime) + " UTC"
}
