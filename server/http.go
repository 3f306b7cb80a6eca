package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/probemesh/probemesh/internal/rpc"
	"github.com/probemesh/probemesh/server/internal/door"
	"github.com/probemesh/probemesh/server/internal/history"
	"github.com/probemesh/probemesh/server/internal/web"
)

// openDoor returns nil if there is to be no HTTP. A port that nobody asked for is no reason to
// stop: several servers may share a host, each with only its own --listen.
func openDoor(ctx context.Context, c *config, log *slog.Logger) (*door.Door, error) {
	if strings.EqualFold(c.door.Address, door.Off) {
		return nil, nil
	}
	opened, err := door.Open(ctx, c.door)
	if errors.Is(err, rpc.ErrInUse) && !c.flags.Changed("http-listen") {
		log.Warn("going on without the page, metrics and health", "error", err)
		return nil, nil
	}
	return opened, err
}

func (s *server) guardedRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/metrics", s.metrics.Handler())
	routes.Handle("/", web.Handler(s.history, s.log))
	return routes
}

// healthRoutes tell of the server alone, and give no detail, since anybody may ask. Neither a faulty
// network nor a full disk makes it unready: that is when its page and metrics are needed.
func healthRoutes(running context.Context, store *history.Store) *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if running.Err() != nil {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		} else if _, _, err := store.List(1, 0); err != nil {
			http.Error(w, "the history cannot be read", http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	return routes
}
