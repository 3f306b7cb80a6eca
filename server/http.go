package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/server/internal/history"
	"github.com/probemesh/probemesh/server/internal/httpauth"
	"github.com/probemesh/probemesh/server/internal/web"
)

// openDoor leaves the door nil if there is to be no HTTP. A port that nobody asked for is no reason
// to stop: several servers may share a host, each with only its own --listen.
func (s *server) openDoor(ctx context.Context, dataDir string) error {
	config := s.config.door
	if strings.EqualFold(config.Address, httpauth.Off) {
		return nil
	}
	if config.PasswordFile == "" {
		config.OwnPasswordDir = s.passwordDir(dataDir)
	}
	opened, err := httpauth.Open(ctx, config)
	switch {
	case errors.Is(err, rpc.ErrInUse) && !s.config.flags.Changed("http-listen"):
		s.log.Warn("going on without the page, metrics and health", "error", err)
	case err != nil:
		return err
	default:
		s.door = opened
	}
	return nil
}

// passwordDir returns a folder that has the server's own password, or none if nothing can be
// written. A full disk must not keep the server, or the page that tells of it, from starting.
func (s *server) passwordDir(dataDir string) string {
	var err error
	if dataDir != "" {
		if _, err = httpauth.KeepOwnPassword(dataDir); err == nil {
			return dataDir
		}
		s.log.Warn("the data folder cannot take the page's password, so it ends with this process", "error", err)
	}
	if s.scratchDir, err = os.MkdirTemp("", "probemesh-server-"); err == nil {
		_, err = httpauth.KeepOwnPassword(s.scratchDir)
	}
	if err != nil {
		s.log.Warn("nobody can open the page, since its password cannot be written; give --data-dir or --http-password-file", "error", err)
		return ""
	}
	return s.scratchDir
}

// announcePage names the password's file and never the password, since more users can read a log than that file.
func (s *server) announcePage() {
	if s.door != nil && s.door.PasswordFile() != "" {
		s.log.Info("to open the page, give any user name and the password in this file", "url", s.door.URL(), "password_file", s.door.PasswordFile())
	}
}

func (s *server) routes(running context.Context) httpauth.Routes {
	metrics := http.NewServeMux()
	metrics.Handle("/metrics", s.metrics.Handler())
	return httpauth.Routes{Health: healthRoutes(running, s.history), Metrics: metrics, Page: web.Handler(s.history, s.log)}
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
