package service

import (
	"log/slog"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/guard"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestPodSessionsKeepToTheAgentsLimits(t *testing.T) {
	onlyTCP, err := port.Parse("9047/tcp")
	if err != nil {
		t.Fatal(err)
	}
	s := &podSession{agent: &Agent{
		Log: slog.New(slog.DiscardHandler), State: pb.NodeState_NODE_STATE_CANDIDATE, Policy: guard.Policy{Ports: []port.Range{onlyTCP}},
	}}
	defer s.close()

	open := &pb.OpenPodSession{PodPort: 9047, Listen: slices.Repeat([]string{"127.0.0.1"}, mostPodAddresses+1)}
	if _, err := s.open(open); status.Code(err) != codes.InvalidArgument {
		t.Errorf("too many addresses: got %v", err)
	}
	open.Listen = open.GetListen()[:1]
	if unable, err := s.open(open); err != nil || unable != "the agent may not bind 9047/udp" {
		t.Errorf("with only TCP allowed: got %q, %v", unable, err)
	}

	forbidden := &pb.PodProbe{Method: pb.PodMethod_POD_METHOD_ECHO, Destination: "127.0.0.1", Port: port.UDP(9047).Proto()}
	sent, err := s.send(t.Context(), &pb.SendPodProbes{Probes: []*pb.PodProbe{forbidden}})
	if err != nil || sent[0].GetOutcome() != pb.Outcome_OUTCOME_FORBIDDEN {
		t.Errorf("outside --allow-port: got %v, %v", sent, err)
	}
	_, err = s.send(t.Context(), &pb.SendPodProbes{Probes: slices.Repeat([]*pb.PodProbe{forbidden}, mostTracedProbes+1)})
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("too many probes: got %v", err)
	}
}
