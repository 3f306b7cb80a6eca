package main

import (
	"context"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/coordinator"
	"github.com/probemesh/probemesh/internal/rpc"
	"github.com/probemesh/probemesh/internal/trust"
	"github.com/probemesh/probemesh/internal/version"
	"github.com/probemesh/probemesh/server/internal/door"
	"github.com/probemesh/probemesh/server/internal/history"
	"github.com/probemesh/probemesh/server/internal/metrics"
	"github.com/probemesh/probemesh/server/internal/schedule"
	"github.com/probemesh/probemesh/server/internal/service"
)

// server is the parts of the program.
type server struct {
	config      *config
	log         *slog.Logger
	coordinator coordinator.Coordinator
	history     *history.Store
	metrics     *metrics.Metrics
	schedule    *schedule.Schedule // nil without a spec
	door        *door.Door         // nil without HTTP
}

// run opens everything before it serves anything, so that a mistake ends the program at once.
func run(ctx context.Context, c *config, log *slog.Logger) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	s := &server{config: c, log: log}
	if s.coordinator.Seeds, err = rpc.HostPorts("--mesh", c.mesh, rpc.AgentPort); err != nil {
		return err
	}
	if s.coordinator.Identity, err = c.identity(); err != nil {
		return err
	}
	if c.schedule.Spec != "" {
		if s.schedule, err = schedule.New(c.schedule); err != nil {
			return err
		}
	}
	listener, err := rpc.Listen(ctx, c.listen, "--listen")
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.history, err = history.Open(c.dataDir, c.keep); err != nil {
		return err
	}
	defer s.history.Close()
	if s.door, err = openDoor(ctx, c, log); err != nil {
		return err
	}
	s.metrics = metrics.New(s.history.Usage)
	s.reloadOnHangup(ctx)
	return s.serve(ctx, listener)
}

func (s *server) serve(ctx context.Context, listener net.Listener) error {
	calls := rpc.NewServer(s.coordinator.Identity, s.log, s.metrics.Interceptors()...)
	pb.RegisterCoordinatorServiceServer(calls, &service.Server{Coordinator: &s.coordinator, History: s.history, Observe: s.metrics.Observe, Log: s.log})
	pb.RegisterHistoryServiceServer(calls, &service.History{Store: s.history})

	url := door.Off
	if s.door != nil {
		url = s.door.URL()
	}
	s.log.Info("started", "listen", listener.Addr(), "http", url, "version", version.String())
	defer s.log.Info("stopping")

	for _, name := range s.config.schedule.Idle(s.config.flags) {
		s.log.Warn("--" + name + " does nothing without --spec; an ordered run takes it from probemeshctl")
	}
	group, ctx := errgroup.WithContext(ctx)
	if s.schedule != nil {
		if s.history.Volatile() {
			s.log.Warn("the history ends with this process; give --data-dir to keep it")
		}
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
			return s.door.Serve(untilCallsEnd, healthRoutes(ctx, s.history), s.guardedRoutes(), s.log)
		})
	}
	group.Go(func() error {
		defer callsEnded()
		return rpc.Serve(ctx, calls, listener)
	})
	return group.Wait()
}

// reloadOnHangup has SIGHUP read each part of the configuration again. A bad part stays as it was,
// and holds no other back.
func (s *server) reloadOnHangup(ctx context.Context) {
	parts := map[string]func() bool{"tokens": func() bool { return s.coordinator.Identity.Reload(s.log, s.config.identity) }}
	if s.schedule != nil {
		parts["spec"] = s.logged("spec", s.schedule.Reload)
	}
	if s.door != nil && s.config.door.CertFile+s.config.door.PasswordFile != "" {
		parts["http"] = s.logged("HTTP secrets", s.door.Reload)
	}
	for name := range parts {
		s.metrics.Loaded(name, true)
	}
	trust.OnHangup(ctx, func() {
		for _, name := range []string{"tokens", "http", "spec"} { // The spec starts a run, which needs the tokens.
			if reload, ok := parts[name]; ok {
				s.metrics.Loaded(name, reload())
			}
		}
	})
}

func (s *server) logged(what string, reload func() error) func() (ok bool) {
	return func() bool {
		if err := reload(); err != nil {
			s.log.Error("keeping the old "+what, "error", trust.Redact(err.Error()))
			return false
		}
		s.log.Info("read the " + what + " again")
		return true
	}
}
