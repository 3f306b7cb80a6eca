package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/probemesh/probemesh/server/internal/history"
)

func TestServerThatIsStoppingOrHasNoHistoryIsAliveButNotReady(t *testing.T) {
	for _, trouble := range []string{"stopping", "the history cannot be read"} {
		store, err := history.Open(t.TempDir(), history.DefaultRetention, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		running, stop := context.WithCancel(t.Context())
		want := func(path string, status int, body string) {
			response := httptest.NewRecorder()
			healthRoutes(running, store).ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
			if response.Code != status || response.Body.String() != body+"\n" {
				t.Errorf("%s: got %d %q, want %d %q", path, response.Code, response.Body, status, body)
			}
		}
		want("/readyz", http.StatusOK, "ok")
		if trouble == "stopping" {
			stop()
		}
		store.Close()
		want("/readyz", http.StatusServiceUnavailable, trouble)
		want("/healthz", http.StatusOK, "ok")
		stop()
	}
}
