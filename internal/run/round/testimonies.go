package round

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// ShareTestimonies makes a node's result small, while it waits for those of the others.
func ShareTestimonies(result *pb.CollectResult) {
	known := testimonies{}
	for _, sent := range result.GetSent() {
		sent.Testimony = known.share(sent.GetTestimony())
	}
	for _, received := range result.GetReceived() {
		received.Testimony = known.share(received.GetTestimony())
	}
}

// testimonies keeps one of each, by its encoding. They are most of a trace, and a host says much the same of every probe.
type testimonies map[string]*pb.Testimony

func (known testimonies) share(testimony *pb.Testimony) *pb.Testimony {
	if testimony == nil {
		return nil
	}
	key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(testimony) // Its strings have been through gRPC.
	if known[string(key)] == nil {
		known[string(key)] = testimony
	}
	return known[string(key)]
}
