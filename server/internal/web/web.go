// Package web serves the page, and the stored runs that it shows. It changes nothing, and leaves
// TLS and the password to the door in front of it.
package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
	"github.com/probemesh/probemesh/internal/report/page"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/server/internal/history"
)

const defaultRuns, mostRuns = 50, 1000

var errBadQuery = errors.New("bad query")

type site struct {
	store *history.Store
	log   *slog.Logger

	// unpacking lets one request at a time unpack reports, since that of a large mesh takes much
	// memory. It also guards last.
	unpacking sync.Mutex
	// last spares the work when every open page asks for the same new run.
	last struct {
		id   string
		view []byte
	}
}

// Handler serves the page at /, and JSON under /api/.
func Handler(store *history.Store, log *slog.Logger) http.Handler {
	s, document := &site{store: store, log: log}, page.Served()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, document) // A reader who has left needs no word.
	})
	routes.Handle("GET /api/runs", s.json(s.runs))
	routes.Handle("GET /api/runs/{run}", s.json(s.view))
	routes.Handle("GET /api/runs/{run}/report", s.json(s.report))
	routes.Handle("GET /api/diff", s.json(s.diff))
	return routes
}

func (s *site) json(answer func(*http.Request) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		switch body, err := answer(r); {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body)
		case errors.Is(err, errBadQuery):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, history.ErrNotFound):
			http.Error(w, err.Error(), http.StatusNotFound)
		default:
			if r.Context().Err() == nil {
				s.log.Warn("cannot serve a run", "route", r.Pattern, "err", err)
			}
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func (s *site) runs(r *http.Request) ([]byte, error) {
	limit, limitErr := number(r, "limit")
	before, beforeErr := number(r, "before")
	if err := cmp.Or(limitErr, beforeErr); err != nil {
		return nil, err
	}
	list, err := s.store.Page(int(min(cmp.Or(limit, defaultRuns), mostRuns)), before)
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(list)
}

func number(r *http.Request, name string) (uint64, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %s is %q; want a whole number", errBadQuery, name, text)
	}
	return n, nil
}

func (s *site) view(r *http.Request) ([]byte, error) {
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	if r.PathValue("run") == s.last.id {
		return s.last.view, nil
	}
	ev, err := s.load(r, r.PathValue("run"))
	if err != nil {
		return nil, err
	}
	view, err := json.Marshal(page.NewView(ev))
	if err == nil {
		s.last.id, s.last.view = ev.Report.GetId(), view
	}
	return view, err
}

func (s *site) report(r *http.Request) ([]byte, error) {
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	report, err := s.get(r, r.PathValue("run"))
	if err != nil {
		return nil, err
	}
	return render.JSON(report)
}

func (s *site) diff(r *http.Request) ([]byte, error) {
	query := r.URL.Query()
	if query.Get("from") == "" || query.Get("to") == "" {
		return nil, fmt.Errorf("%w: name two runs, as in ?from=latest~1&to=latest", errBadQuery)
	}
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	from, err := s.load(r, query.Get("from"))
	if err != nil {
		return nil, err
	}
	to, err := s.load(r, query.Get("to"))
	if err != nil {
		return nil, err
	}
	return render.DiffJSON(diff.Compare(from, to))
}

// get unpacks nothing for a reader who left while waiting for a turn.
func (s *site) get(r *http.Request, run string) (*pb.Report, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return s.store.Get(run)
}

func (s *site) load(r *http.Request, run string) (*evidence.Evidence, error) {
	report, err := s.get(r, run)
	if err != nil {
		return nil, err
	}
	return evidence.Load(report)
}
