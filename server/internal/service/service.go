// Package service serves the coordinator and the history over gRPC.
package service

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/server/internal/history"
)

// progressEvery bounds the events of one stage: a large mesh has one for each node.
const progressEvery = 50 * time.Millisecond

// mostRuns bounds the runs and plans under way, each of which holds a connection to every node.
// It is half of what an agent takes, which leaves room for other coordinators.
const mostRuns = 8

// Server implements pb.CoordinatorServiceServer.
type Server struct {
	pb.UnimplementedCoordinatorServiceServer

	Coordinator *run.Coordinator
	Log         *slog.Logger
	// History stores each run, if it is set.
	History *history.Store
	// Observe, if it is set, is called after each run with the error of storing it.
	Observe func(*pb.Report, pb.RunOrigin, error)

	mu      sync.Mutex
	running int
}

// admit takes a place among the runs, or refuses.
func (s *Server) admit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == mostRuns {
		return status.Errorf(codes.ResourceExhausted, "it is at its limit of %d runs at once; try again when one has ended", mostRuns)
	}
	s.running++
	return nil
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
}

// Run implements pb.CoordinatorServiceServer.
func (s *Server) Run(request *pb.RunRequest, stream pb.CoordinatorService_RunServer) error {
	if err := s.admit(); err != nil {
		return err
	}
	defer s.leave()
	var stage pb.Stage
	var sent time.Time
	report, err := s.Coordinator.Run(stream.Context(), request.GetRequest(), func(progress *pb.Progress) {
		if progress.GetStage() != stage || time.Since(sent) >= progressEvery {
			stage, sent = progress.GetStage(), time.Now()
			_ = stream.Send(&pb.RunResponse{Event: &pb.RunResponse_Progress{Progress: progress}}) // A lost client cancels the run.
		}
	})
	if err != nil {
		return statusOf(err)
	}
	summary := report.GetSummary()
	s.Log.Info("run", "run", report.GetId(), "result", summary.GetResult(), "nodes", summary.GetNodes(),
		"paths", summary.GetPaths(), "findings", len(report.GetFindings()))
	if err := s.record(report); err != nil {
		warning := words.Clean(fmt.Sprintf("The server did not store this run: %v.", err))
		report.Notes = append(report.Notes, warning)
		_ = stream.Send(&pb.RunResponse{Event: &pb.RunResponse_Warning{Warning: warning}}) // A lost client fails the next one too.
	}
	for part := range run.Parts(report) {
		if err := stream.Send(&pb.RunResponse{Event: &pb.RunResponse_ReportPart{ReportPart: part}}); err != nil {
			return err
		}
	}
	return nil
}

// record stores a run before its client hears of it.
func (s *Server) record(report *pb.Report) (err error) {
	const origin = pb.RunOrigin_RUN_ORIGIN_ORDERED
	if s.History != nil {
		_, err = s.History.Add(report, origin)
	}
	if err != nil {
		s.Log.Error("run not stored", "run", report.GetId(), "error", err)
	}
	if s.Observe != nil {
		s.Observe(report, origin, err)
	}
	return err
}

// Plan implements pb.CoordinatorServiceServer.
func (s *Server) Plan(request *pb.PlanRequest, stream pb.CoordinatorService_PlanServer) error {
	if err := s.admit(); err != nil {
		return err
	}
	defer s.leave()
	plan, err := s.Coordinator.Plan(stream.Context(), request.GetRequest())
	if err != nil {
		return statusOf(err)
	}
	for part := range run.Parts(plan) {
		if err := stream.Send(&pb.PlanResponse{PlanPart: part}); err != nil {
			return err
		}
	}
	return nil
}

func statusOf(err error) error {
	if _, ok := errors.AsType[run.RequestError](err); ok {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if _, ok := errors.AsType[run.NoMeshError](err); ok {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return status.FromContextError(err).Err()
}
