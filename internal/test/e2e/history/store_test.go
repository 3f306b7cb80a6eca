package history

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestAnAcknowledgedRunSurvivesKill(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2)
	l.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	server := host.StartServer("--data-dir", "data")
	first := ctl.Run("matrix", "--port", "6443", "-o", "json").WantStatus(fail)
	acknowledged := []string{first.Report().GetId()}

	for range 3 { // Each kill comes as the first of several runs ends, so that others are being stored.
		var clients []*lab.Process
		for range 5 {
			clients = append(clients, ctl.Start("nodes", "-o", "json"))
		}
		clients[0].Wait().WantStatus(pass)
		server.Kill()
		for _, client := range clients {
			if result := client.Wait(); result.Status == pass {
				acknowledged = append(acknowledged, result.Report().GetId())
			}
		}
		server = host.StartServer("--data-dir", "data")
	}

	stored := storedIDs(t, ctl)
	for _, id := range acknowledged {
		if !slices.Contains(stored, id) {
			t.Errorf("run %s is not among %v", id, stored)
		}
	}
	if shown := ctl.Run("show", acknowledged[0][:8], "-o", "json").WantStatus(fail); shown.Stdout != first.Stdout {
		t.Errorf("the stored run differs:\n%s\n%s", first, shown)
	}
	ctl.Run("show", acknowledged[0], "--show", "mtu").WantStatus(fail).WantOutput("firewall-block", "Largest packet")
	ctl.Run("show", "latest", "-o", "junit").WantStatus(pass).WantOutput("<testsuites")

	host.Run(l.ServerPath(), "--token-file", trust.OperatorFile, "--mesh", l.Seed, "--data-dir", "data", "--listen", ":9050", "--http-listen", "127.0.0.1:9051").
		WantComplaint(badUsage, "history.db is locked by another process")
}

func TestAFullDiskLosesNothing(t *testing.T) {
	lab.Need(t, "mount", "dd")
	l, host, ctl := newLab(t, 1, 2)
	const disk = "/run/disk"
	host.Must("mkdir", disk)
	host.Must("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk)
	fill := func() { host.Run("dd", "if=/dev/zero", "of="+disk+"/filler", "bs=4k", "count=100").WantStatus(1) }

	fill()
	host.Must("truncate", "--size=-8k", disk+"/filler") // Room for half of a new file.
	host.Run(l.ServerPath(), "--token-file", trust.OperatorFile, "--mesh", l.Seed, "--data-dir", disk).WantComplaint(badUsage, "is full")
	host.Must("rm", disk+"/filler")

	server := host.StartServer("--data-dir", disk)
	stored := []string{ctl.Report("nodes").GetId()}
	fill()
	for full := false; !full; { // The file has a few pages to spare.
		report := ctl.Report("matrix").WantPass()
		if full = strings.Contains(strings.Join(report.GetNotes(), " "), "did not store this run: the disk"); !full {
			stored = slices.Insert(stored, 0, report.GetId())
		}
		if len(stored) > 10 {
			t.Fatal("the disk does not fill")
		}
	}
	if result := ctl.Run("matrix", "-o", "csv").WantStatus(pass); !strings.Contains(result.Stderr, "warning: The server did not store this run") {
		t.Errorf("want a warning:\n%s", result)
	}
	ctl.Run("runs").WantOutput("The server could not store")
	server.AwaitLog("run not stored")

	server.Kill()
	host.StartServer("--data-dir", disk)
	if got := storedIDs(t, ctl); !slices.Equal(got, stored) {
		t.Errorf("the history holds %v, want %v", got, stored)
	}
	ctl.Run("show", stored[0]).WantStatus(pass)

	host.Must("rm", disk+"/filler")
	if id := ctl.Report("matrix").GetId(); !slices.Equal(storedIDs(t, ctl), slices.Insert(stored, 0, id)) {
		t.Errorf("with room again, run %s was not stored", id)
	}
	if runs := ctl.Run("runs"); strings.Contains(runs.Stdout, "could not store") {
		t.Errorf("with room again:\n%s", runs)
	}
}

func TestLowerRetentionIsAWayOutOfAFullDisk(t *testing.T) {
	lab.Need(t, "mount")
	_, host, ctl := newLab(t, 1, 2)
	host.Must("mkdir", "disk")
	host.Must("mount", "-t", "tmpfs", "-o", "size=128k", "tmpfs", "disk")
	isStored := func() bool { return ctl.Run("matrix").WantStatus(pass).Stderr == "" }
	server := host.StartServer("--data-dir", "disk")
	for runs := 0; isStored(); runs++ {
		if runs > 100 {
			t.Fatal("the disk does not fill")
		}
	}
	server.Stop()

	host.StartServer("--data-dir", "disk", "--keep-runs", "3")
	for run := range 5 {
		if !isStored() {
			t.Fatalf("run %d was not stored", run)
		}
	}
	if stored := storedIDs(t, ctl); len(stored) != 3 {
		t.Errorf("the history holds %v", stored)
	}
}

func TestComplaints(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2)
	ctl.Run("runs").WantComplaint(inconclusive, "no server at")
	for _, args := range [][]string{{"runs"}, {"show", "latest"}, {"diff"}, {"diff", "latest~1", "latest"}} {
		l.Ctl().Run(args[0], args[1:]...).WantComplaint(badUsage, "agents keep no history", "--server")
	}

	host.StartServer("--keep-runs", "2")
	ctl.Run("runs").WantStatus(pass).WantOutput("No run is stored yet")
	ctl.Run("runs", "-o", "json").WantOutput(`"runs": []`)
	ctl.Run("show", "latest").WantComplaint(badUsage, "no run is stored yet")
	ctl.Run("diff").WantComplaint(badUsage, "no run yet")

	ctl.Run("nodes").WantStatus(pass)
	ctl.Run("diff").WantComplaint(badUsage, "no earlier run")
	ctl.Run("nodes").WantStatus(pass)
	ctl.Run("nodes").WantStatus(pass)
	ctl.Run("runs", "--limit", "1").WantOutput("There are older runs")
	ctl.Run("show", "latest~2").WantComplaint(badUsage, "holds only 2 runs")
	ctl.Run("show", "0123456789").WantComplaint(badUsage, "no stored run", "probemeshctl runs")
	ctl.Run("diff", "before.json").WantComplaint(badUsage, "neither a file nor")
	ctl.Run("diff", l.WriteFile("notes.json", "{}")).WantComplaint(badUsage, "not a whole probemesh report")
}
