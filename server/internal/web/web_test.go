package web

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/server/internal/history"
)

func TestRoutes(t *testing.T) {
	store, err := history.Open("", history.Retention{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	handler := Handler(store, slog.New(slog.DiscardHandler))
	want := func(route string, status int, text string) {
		t.Helper()
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, route, nil))
		if body := response.Body.String(); response.Code != status || !strings.Contains(body, text) {
			t.Errorf("%s: want %d and %q, got %d: %.500s", route, status, text, response.Code, body)
		}
	}
	add := func(id string, report *pb.Report) {
		t.Helper()
		report.Id = id
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		if _, err := store.Add(report, pb.RunOrigin_RUN_ORIGIN_SCHEDULED); err != nil {
			t.Fatal(err)
		}
	}

	want("/", http.StatusOK, "connect-src 'self'")
	want("/api/runs/latest", http.StatusNotFound, "no run is stored")
	add("aaaa", fixture.Report(fixture.Flat(3), "6443"))
	want("/api/runs/latest", http.StatusOK, `"result":"pass"`)

	broken := fixture.Report(fixture.Flat(3), "6443")
	fixture.LoseOnWire(broken, 0, 1, 0)
	add("bbbb", broken)
	want("/api/runs/latest", http.StatusOK, `"result":"fail"`)
	want("/api/runs/aaaa", http.StatusOK, `"result":"pass"`)
	want("/api/runs/bbbb/report", http.StatusOK, "RESULT_FAIL")
	want("/api/runs?limit=1", http.StatusOK, `"more"`)
	want("/api/runs?limit=1&before=2", http.StatusOK, "aaaa")
	want("/api/diff?from=latest~1&to=latest", http.StatusOK, "FATE_APPEARED")

	want("/api/runs?limit=-1", http.StatusBadRequest, "want a whole number")
	want("/api/diff?from=aaaa", http.StatusBadRequest, "name two runs")
	want("/api/diff?from=aaaa&to=cccc", http.StatusNotFound, "cccc")
	want("/index.php", http.StatusNotFound, "")
}
