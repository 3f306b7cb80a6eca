package ssh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestARunsTimeIncludesItsLogins(t *testing.T) {
	s := newSite(t, 1, `Match exec "date --iso-8601=ns >called"`)
	s.serve(1, 22)
	report := s.report("nodes", "--ssh", "192.0.2.1")
	text, err := os.ReadFile(filepath.Join(s.Dir, "called"))
	if err != nil {
		t.Fatal(err)
	}
	called, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(text)))
	if err != nil {
		t.Fatal(err)
	}
	started := report.GetStarted().AsTime()
	if ended := started.Add(report.GetDuration().AsDuration()); called.Before(started) || called.After(ended) {
		t.Errorf("ssh was called at %s, and the run is from %s to %s", called, started, ended)
	}
}
