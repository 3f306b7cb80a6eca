package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const deployFolder = "../../../../deploy"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// startConfined starts a program as a user, with capabilities that it cannot add to, and waits until it serves.
func startConfined(host *lab.Host, user int, capabilities, command []string) *lab.Process {
	id := strconv.Itoa(user)
	set := "-all" + strings.Join(each.Map(capabilities, func(name string) string {
		return ",+" + strings.ToLower(strings.TrimPrefix(name, "CAP_"))
	}), "")
	flags := []string{"--no-new-privs", "--bounding-set", set, "--inh-caps", set}
	if user != 0 {
		flags = append(flags, "--reuid", id, "--regid", id, "--clear-groups", "--ambient-caps", set)
	}
	process := host.Start("setpriv", slices.Concat(flags, command)...)
	process.AwaitLog("msg=started")
	return process
}

func wantNote(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(report.GetNotes(), "\n"), text) {
		t.Errorf("want a note with %q:\n%s", text, report)
	}
}
