package cli

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
)

const asProgram = "CLI_TEST_AS_PROGRAM"

// TestMain lets the test binary be probemeshctl, for the tests that need a process.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(command.Main(New()))
	}
	m.Run()
}

func program(t *testing.T, line string, variables ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, strings.Fields(line)...)
	cmd.Env = append([]string{asProgram + "=1"}, variables...)
	return cmd
}

func TestKilledRunLeavesNoEarlierResult(t *testing.T) {
	const outputs = "-o junit=link,markdown=md,json=json,csv=csv,html=html,text=text"
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			inFolderWith(t, "xml", "md", "json", "csv", "html", "text")
			if err := errors.Join(os.Symlink("xml", "link"), syscall.Mkfifo("hosts", 0o600)); err != nil {
				t.Fatal(err)
			}
			cmd := program(t, "check --port 80 --inventory hosts "+outputs)
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			hosts, err := os.OpenFile("hosts", os.O_WRONLY, 0) // This returns once the command waits for its inventory.
			if err != nil {
				t.Fatal(err)
			}
			defer hosts.Close()
			if err := cmd.Process.Signal(signal); err != nil || cmd.Wait() == nil {
				t.Fatalf("it was not cut off: %v", err)
			}
			wantFileWith(t, "link", `<error message="NO REPORT: the run has not ended`)
			wantFileWith(t, "md", "NO REPORT")
			wantFileWith(t, "xml.stale", "earlier")
			wantFolderOf(t, "csv.stale", "hosts", "html.stale", "json.stale", "link", "md", "md.stale", "text.stale", "xml", "xml.stale")

			explainTo(t, outputs)
			wantFolderOf(t, "csv", "hosts", "html", "json", "link", "md", "text", "xml")
			if info, err := os.Stat("json"); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the file is no longer private: %v, %v", info, err)
			}
		})
	}
}

func TestBadUsageLeavesNoEarlierResultAndLosesNone(t *testing.T) {
	for line, variable := range map[string]string{
		"matrix --prot 80 -o junit=r.xml,json=r.json":                     "",
		"matrix --timeout soon -o junit=r.xml -o json=r.json":             "",
		"matrix -o junit=r.xml,cvs=r.csv,json=r.json":                     "",
		"matrix stray -o junit=r.xml,json=r.json":                         "",
		"matrix --inventroy in.csv -o csv=in.csv,junit=r.xml,json=r.json": "",
		"matrix -o junit=r.xml,json=r.json":                               "PROBEMESH_TIMEOUT=soon",
		"matrix --prot 80":                                                "PROBEMESH_OUTPUT=junit=r.xml,json=r.json",
	} {
		t.Run(line, func(t *testing.T) {
			inFolderWith(t, "in.csv", "r.json", "r.xml")
			cmd := program(t, line, strings.Fields(variable)...)
			if said, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != command.StatusUsage || strings.Count(string(said), "\n") != 1 {
				t.Errorf("%s: %s", cmd.ProcessState, said)
			}
			wantFileWith(t, "r.xml", "NO REPORT")
			wantFileWith(t, "r.xml.stale", "earlier")
			wantFolderOf(t, "in.csv", "r.json.stale", "r.xml", "r.xml.stale")
		})
	}
}

func TestWhatIsNoRunLeavesTheReport(t *testing.T) {
	inFolderWith(t, "r.json", "r.xml")
	for _, line := range []string{"plan --port 80", "explain bond-slave-loss", "diff", "matrix --help"} {
		execute(t, "", strings.Fields(line+" -o json=r.json,junit=r.xml")...)
		wantFileWith(t, "r.xml", "earlier")
		wantFolderOf(t, "r.json", "r.xml")
	}
}

func TestAnInputIsNeverRetired(t *testing.T) {
	report := saved(t, oneWayBlock(), func(*pb.Report) {})
	inFolderWith(t)
	if err := os.WriteFile("r.json.stale", []byte(report), 0o600); err != nil {
		t.Fatal(err)
	}
	restore := strings.Fields("explain r.json.stale -o json=r.json")
	execute(t, "", restore...)
	wantUsageError(t, "", restore, "which the command uses")
	wantUsageError(t, "", strings.Fields("explain r.json -o json=./r.json"), "uses that file for something else")
	wantFileWith(t, "r.json.stale", report)
	wantFileWith(t, "r.json", `"findings"`)
}

func TestFileThatCannotBeMovedIsEmptied(t *testing.T) {
	inFolderWith(t, "r.json")
	if err := os.MkdirAll("r.json.stale/in-the-way", 0o700); err != nil {
		t.Fatal(err)
	}
	wantUsageError(t, "", strings.Fields("matrix -o json=r.json"), "give either --mesh")
	if text, err := os.ReadFile("r.json"); err != nil || len(text) > 0 {
		t.Errorf("%q, %v", text, err)
	}
	wantFolderOf(t, "r.json", "r.json.stale")
}

// A kill in the middle of a large file would leave whatever has a name by then.
func TestDraftHasNoName(t *testing.T) {
	inFolderWith(t)
	if errors.Is(createWhole("trial", func(*os.File) error { return nil }), errors.ErrUnsupported) {
		t.Skip("this file system has no unnamed files")
	}
	err := replaceFile("r", "r", func(io.Writer) error {
		wantFolderOf(t, "trial")
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	wantFolderOf(t, "r", "trial")
}
