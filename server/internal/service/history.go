package service

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/server/internal/history"
)

// The runs on one page. The largest stays well within one gRPC message.
const usualPage, largestPage = 100, 1000

// History implements pb.HistoryServiceServer.
type History struct {
	pb.UnimplementedHistoryServiceServer

	Store *history.Store
}

// ListRuns implements pb.HistoryServiceServer.
func (h History) ListRuns(_ context.Context, request *pb.ListRunsRequest) (*pb.ListRunsResponse, error) {
	page, err := h.Store.Page(int(min(cmp.Or(request.GetLimit(), usualPage), largestPage)), request.GetBefore())
	if err != nil {
		return nil, statusOfHistory(err)
	}
	return page, nil
}

// GetRun implements pb.HistoryServiceServer.
func (h History) GetRun(request *pb.GetRunRequest, stream pb.HistoryService_GetRunServer) error {
	report, err := h.Store.Get(request.GetRun())
	if err != nil {
		return statusOfHistory(err)
	}
	for part := range run.Parts(report) {
		if err := stream.Send(&pb.GetRunResponse{ReportPart: part}); err != nil {
			return err
		}
	}
	return nil
}

func statusOfHistory(err error) error {
	switch {
	case errors.Is(err, history.ErrNotFound):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, history.ErrDamaged):
		return status.Error(codes.DataLoss, err.Error())
	default:
		return status.Error(codes.Internal, err.Error())
	}
}
