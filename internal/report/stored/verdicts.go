package stored

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// joinPorts makes one verdict of those in a row that differ only in their port.
func joinPorts(verdicts []*pb.PathVerdict) (joined []*pb.PathVerdict) {
	var previous *pb.PathVerdict // without its port
	for _, verdict := range verdicts {
		portless := shallowCopy(verdict)
		portless.Port = nil
		if previous != nil && proto.Equal(portless, previous) {
			last := joined[len(joined)-1]
			last.MorePorts = append(last.MorePorts, verdict.GetPort())
		} else {
			joined, previous = append(joined, shallowCopy(verdict)), portless
		}
	}
	return joined
}

func splitPorts(joined []*pb.PathVerdict) (verdicts []*pb.PathVerdict) {
	for _, verdict := range joined {
		ports := verdict.GetMorePorts()
		verdict.MorePorts, verdicts = nil, append(verdicts, verdict)
		for _, p := range ports {
			another := shallowCopy(verdict)
			another.Port, verdicts = p, append(verdicts, another)
		}
	}
	return verdicts
}
