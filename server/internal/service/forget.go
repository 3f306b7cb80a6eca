package service

import (
	"context"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Forget implements pb.CoordinatorServiceServer.
func (s *Server) Forget(ctx context.Context, request *pb.ForgetRequest) (*pb.ForgetResponse, error) {
	response, err := s.Coordinator.Forget(ctx, request.GetNames())
	if err != nil {
		return nil, statusOf(err)
	}
	s.Log.Info("forgot", "names", response.GetForgotten(), "untold", response.GetUntold())
	return response, nil
}
