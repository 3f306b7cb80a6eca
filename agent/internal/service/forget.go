package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// ForgetMembers implements pb.AgentServiceServer.
func (a *Agent) ForgetMembers(_ context.Context, request *pb.ForgetMembersRequest) (*pb.ForgetMembersResponse, error) {
	if err := a.Forget(request.GetNames()); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return new(pb.ForgetMembersResponse), nil
}
