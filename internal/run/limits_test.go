package run

import (
	"syscall"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestOwnShortageIsNotBlamedOnANode(t *testing.T) {
	for errno, own := range map[syscall.Errno]bool{syscall.EMFILE: true, syscall.ENFILE: true, syscall.ECONNREFUSED: false} {
		r := run{report: &pb.Report{Nodes: []*pb.Node{{Presence: pb.Presence_PRESENCE_UNREACHABLE, Contacts: []*pb.Contact{{Error: errno.Error()}}}}}}
		if err := r.checkDescriptors(); (err != nil) != own {
			t.Errorf("%v: got %v", errno, err)
		}
	}
}
