package main

import (
	"context"
	"log/slog"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/server/internal/history"
	"github.com/probemesh/probemesh/server/internal/httpauth"
	"github.com/probemesh/probemesh/server/internal/metrics"
	"github.com/probemesh/probemesh/server/internal/schedule"
	"github.com/probemesh/probemesh/server/internal/service"
)

// server is the parts of the program.
type server struct {
	config      *config
	log         *slog.Logger
	coordinator run.Coordinator
	history     *history.Store
	metrics     *metrics.Metrics
	schedule    *schedule.Schedule // nil without a spec
	door        *httpauth.Door     // nil without HTTP
	scratchDir  string             // has the password, if the data folder cannot
}

// serve opens everything before it serves anything, so that a mistake ends the program at once.
func serve(ctx context.Context, c *config, log *slog.Logger) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	s := &server{config: c, log: log}
	seen := digests{} // Taken before the files are read, so that no change falls between.
	for _, files := range c.files() {
		seen.update(files)
	}
	if s.coordinator.Seeds, err = rpc.HostPorts("--mesh", c.mesh, rpc.AgentPort); err != nil {
		return err
	}
	if s.coordinator.Identity, err = c.identity(); err != nil {
		return err
	}
	if len(c.schedule.Specs) > 0 {
		if s.schedule, err = schedule.New(c.schedule); err != nil {
			return err
		}
	}
	listener, err := rpc.Listen(ctx, c.listen, "--listen")
	if err != nil {
		return err
	}
	defer listener.Close()
	dataDir, err := s.openHistory()
	if err != nil {
		return err
	}
	defer s.history.Close()
	defer func() { os.RemoveAll(s.scratchDir) }()
	if err := s.openDoor(ctx, dataDir); err != nil {
		return err
	}
	s.metrics = metrics.New(s.history.Usage)
	s.keepReloading(ctx, seen)
	return s.serve(ctx, listener, dataDir)
}

func (s *server) serve(ctx context.Context, listener net.Listener, dataDir string) error {
	calls := rpc.NewServer(s.coordinator.Identity, s.log, s.metrics.Interceptors()...)
	pb.RegisterCoordinatorServiceServer(calls, &service.Server{Coordinator: &s.coordinator, History: s.history, Observe: s.metrics.Observe, Log: s.log})
	pb.RegisterHistoryServiceServer(calls, &service.History{Store: s.history})

	url := httpauth.Off
	if s.door != nil {
		url = s.door.URL()
	}
	s.announcePage()
	for _, file := range s.history.SetAside() {
		s.log.Warn("runs may be missing, since a history file was set aside; delete it to end this notice", "file", file.GetPath())
	}
	s.log.Info("started", "listen", listener.Addr(), "http", url, "data_dir", dataDir, "version", version.String())
	defer s.log.Info("stopping")

	for _, name := range s.config.schedule.Idle(s.config.flags) {
		s.log.Warn("--" + name + " does nothing without --spec; an ordered run takes it from probemeshctl")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		s.history.Verify(ctx)
		return nil
	})
	if s.schedule != nil {
		s.metrics.Scheduled(s.config.schedule.Every, s.config.schedule.Timeout)
		group.Go(func() error {
			s.schedule.Keep(ctx, &s.coordinator, s.history, s.metrics.Observe, s.log)
			return nil
		})
	}
	// HTTP outlasts the last calls, so that /readyz can say that the server is stopping.
	untilCallsEnd, callsEnded := context.WithCancel(context.WithoutCancel(ctx))
	if s.door != nil {
		group.Go(func() error {
			return s.door.Serve(untilCallsEnd, s.routes(ctx), s.log)
		})
	}
	group.Go(func() error {
		defer callsEnded()
		return rpc.Serve(ctx, calls, listener)
	})
	return group.Wait()
}
