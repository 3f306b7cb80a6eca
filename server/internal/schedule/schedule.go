// Package schedule checks one spec again and again.
package schedule

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const origin = pb.RunOrigin_RUN_ORIGIN_SCHEDULED

// Runner carries out a run, as a coordinator does.
type Runner interface {
	Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error)
}

// Store keeps reports.
type Store interface {
	Add(report *pb.Report, origin pb.RunOrigin) (*pb.RunEntry, error)
}

// Observer hears of each run. With no report, err is why there was no run. With one, it is why
// that was not stored.
type Observer func(report *pb.Report, origin pb.RunOrigin, err error)

// Schedule is a spec with its interval.
type Schedule struct {
	config   Config
	request  atomic.Pointer[pb.Request]
	reloaded chan struct{}
}

// New reads the spec.
func New(config Config) (*Schedule, error) {
	request, err := config.request()
	if err != nil {
		return nil, err
	}
	s := &Schedule{config: config, reloaded: make(chan struct{}, 1)}
	s.request.Store(request)
	return s, nil
}

// Reload reads the spec again, and has it checked as soon as no run is under way. If it is bad,
// the old one stays.
func (s *Schedule) Reload() error {
	request, err := s.config.request()
	if err != nil {
		return err
	}
	s.request.Store(request)
	select {
	case s.reloaded <- struct{}{}:
	default:
	}
	return nil
}

// Keep runs at once and then at each interval, one run at a time, until ctx ends.
func (s *Schedule) Keep(ctx context.Context, runner Runner, store Store, observe Observer, log *slog.Logger) {
	w := watch{runner: runner, store: store, observe: observe, log: log}
	seed := rand.Uint32()
	var recheck []*pb.Pair
	for ctx.Err() == nil {
		due := time.After(s.config.Every)
		request := proto.CloneOf(s.request.Load())
		if request.GetSample() > 0 {
			request.SampleSeed, request.Recheck = new(seed), recheck
		}
		if report := w.run(ctx, request); report != nil && request.GetSample() > 0 {
			seed++ // Consecutive seeds reach every pair soonest.
			recheck = toRecheck(recheck, report)
		}
		select {
		case <-due:
		case <-s.reloaded:
			w.outcome = repeats{} // Whoever changed the spec wants to hear how it fares.
		case <-ctx.Done():
		}
	}
}

// watch is what lasts from one run to the next.
type watch struct {
	runner  Runner
	store   Store
	observe Observer
	log     *slog.Logger

	outcome, storing repeats
}

// run returns nil if the run was not carried out.
func (w *watch) run(ctx context.Context, request *pb.Request) *pb.Report {
	started := time.Now()
	report, err := w.runner.Run(ctx, request, func(*pb.Progress) {})
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		// The text may differ from one attempt to the next, by a source port alone.
		news := w.outcome.isNews(fmt.Sprintf("%T", err))
		w.log.Log(ctx, levelOf(news, slog.LevelError), "the scheduled run could not be carried out", "error", err)
		// One entry ends the last result's time as the latest. One for each attempt would push the evidence out.
		if news || w.storing.what != "" {
			_ = w.keep(ctx, blank(request, started, err)) // It is logged, and tried again after the next attempt.
		}
		w.observe(nil, origin, err)
		return nil
	}
	entry := evidence.Entry(report)
	summary := entry.GetSummary()
	news := w.outcome.isNews(fmt.Sprint(summary.GetResult(), entry.GetErrors(), entry.GetWarnings(), entry.GetCodes()))
	w.log.Log(ctx, levelOf(news, slog.LevelInfo), "scheduled run", "run", entry.GetId(), "result", summary.GetResult(),
		"nodes", summary.GetNodes(), "paths", summary.GetPaths(), "findings", entry.GetCodes())
	w.observe(report, origin, w.keep(ctx, report))
	return report
}

func (w *watch) keep(ctx context.Context, report *pb.Report) error {
	_, err := w.store.Add(report, origin)
	if err != nil {
		w.log.Log(ctx, levelOf(w.storing.isNews("failed"), slog.LevelError), "the scheduled run was not stored", "run", report.GetId(), "error", err)
	} else if w.storing.what != "" {
		w.storing = repeats{}
		w.log.Info("scheduled runs are stored again")
	}
	return err
}

// blank is the report of a run that could not be carried out.
func blank(request *pb.Request, started time.Time, cause error) *pb.Report {
	var none uint32
	return &pb.Report{
		Format: evidence.Format, Id: fmt.Sprintf("%016x", rand.Uint64()), Request: secret.HideInRequest(request),
		Started: timestamppb.New(started), Duration: durationpb.New(time.Since(started)),
		Summary: &pb.Summary{Result: pb.Result_RESULT_INCONCLUSIVE, Nodes: &none, Paths: &none, Passed: &none, Failed: &none, Unchecked: &none},
		Notes:   []string{"Nothing was checked: " + words.Clean(cause.Error()) + "."},
	}
}
