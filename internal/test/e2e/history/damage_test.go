package history

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const (
	damageMetric = "\nprobemesh_history_set_aside_timestamp_seconds "
	damageNote   = "may be missing"
)

func zeroHeaders(host *lab.Host, path string) {
	host.Must("dd", "if=/dev/zero", "of="+path, "bs=4k", "count=2", "conv=notrunc")
}

func TestTheOperatorIsToldOfDamageUntilTheFileIsDeleted(t *testing.T) {
	_, host, ctl := newLab(t, 1, 2)
	wantTold := func(want bool) {
		t.Helper()
		runs := strings.Join(strings.Fields(ctl.Run("runs").WantStatus(pass).Stdout), " ")
		_, metrics := host.Get(lab.ServerURL + "/metrics")
		if strings.Contains(runs, damageNote) != want || strings.Contains(metrics, damageMetric+"0\n") == want {
			t.Errorf("want word of damage: %t\n%s\n%s", want, runs, metrics)
		}
	}
	server := host.StartServer("--data-dir", "data")
	ctl.Report("nodes")
	ctl.Report("matrix", "--port", "6443")
	stored := storedIDs(t, ctl)
	wantTold(false)
	server.Stop()

	zeroHeaders(host, "data/history.db")
	server = host.StartServer("--data-dir", "data")
	server.AwaitLog("kept=2")
	if got := storedIDs(t, ctl); !slices.Equal(got, stored) {
		t.Errorf("the history holds %v, want %v", got, stored)
	}
	ctl.Report("show", "latest").WantPass()
	wantTold(true)
	server.Stop()

	server = host.StartServer("--data-dir", "data")
	server.AwaitLog(damageNote)
	wantTold(true)
	host.Must("find", "data", "-name", "history-aside-*", "-delete")
	wantTold(false)

	host.Must("truncate", "--size=0", "data/history.db")
	id := ctl.Report("nodes").GetId()
	server.AwaitLog("it is empty")
	if got := storedIDs(t, ctl); !slices.Equal(got, []string{id}) {
		t.Errorf("the history holds %v, want %s", got, id)
	}
	wantTold(true)
}

func TestDamageOnAFullDiskLosesNothing(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2)
	host.Must("mkdir", "disk")
	host.Must("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", "disk")
	server := host.StartServer("--data-dir", "disk")
	id := ctl.Report("nodes").GetId()
	server.Stop()
	host.Must("rm", "disk/http-password") // as before an upgrade
	host.Run("dd", "if=/dev/zero", "of=disk/filler", "bs=4k", "count=100").WantStatus(1)
	server = host.StartServer("--data-dir", "disk")
	if _, runs := host.Get(server.PageURL() + "/api/runs"); !strings.Contains(runs, id) {
		t.Errorf("on a full disk the page lists %s", runs)
	}
	server.Stop()

	zeroHeaders(host, "disk/history.db")
	host.Run(l.ServerPath(), "--token-file", trust.OperatorFile, "--mesh", l.Seed, "--data-dir", "disk").WantComplaint(badUsage, "is damaged", "make room")
	host.Must("rm", "disk/filler")
	host.StartServer("--data-dir", "disk")
	ctl.Run("show", id).WantStatus(pass)
}
