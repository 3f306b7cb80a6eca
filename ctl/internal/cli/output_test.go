package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
)

// How each format begins, for the report of oneWayBlock.
var openings = map[format]string{
	textFormat: "FAIL  ", jsonFormat: "{", junitFormat: "<?xml", markdownFormat: "## ✗ probemesh: FAIL", csvFormat: "kind,",
	htmlFormat: "<!doctype html>", scriptFormat: "#!/bin/sh",
}

// explainTo shows the report of oneWayBlock.
func explainTo(t *testing.T, flags string) (status int, stdout, stderr string) {
	t.Helper()
	return execute(t, saved(t, oneWayBlock(), func(*pb.Report) {}), strings.Fields("explain - "+flags)...)
}

// inFolderWith moves the test to a new folder, whose files all hold "earlier".
func inFolderWith(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, file := range files {
		if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func wantFileWith(t *testing.T, file, want string) {
	t.Helper()
	if text, err := os.ReadFile(file); err != nil || !strings.Contains(string(text), want) {
		t.Errorf("%s: %v; want %q in:\n%s", file, err, want, text)
	}
}

func wantFolderOf(t *testing.T, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	if got := each.Map(entries, os.DirEntry.Name); err != nil || !slices.Equal(got, want) {
		t.Errorf("the folder has %q, %v; want %q", got, err, want)
	}
}

func TestOneFormatGoesToStandardOutput(t *testing.T) {
	inFolderWith(t)
	for flags, want := range map[string]format{
		"": textFormat, "-o JSON": jsonFormat, "-o json -o text": textFormat, "-o text -o csv": csvFormat, "-o json=r": textFormat,
		"-o html": htmlFormat, "-o script": scriptFormat, "-o json=r,junit": junitFormat, "-o markdown=/dev/stdout": markdownFormat, "-o csv=-": csvFormat, "-o csv -o json=/dev/null,text=/dev/null": csvFormat,
	} {
		if status, stdout, stderr := explainTo(t, flags); status != command.StatusFail || !strings.HasPrefix(stdout, openings[want]) {
			t.Errorf("%q: status %d\n%s%s", flags, status, stdout, stderr)
		}
	}
	t.Setenv("PROBEMESH_OUTPUT", "json,csv=paths")
	if _, stdout, _ := explainTo(t, ""); !strings.HasPrefix(stdout, openings[jsonFormat]) {
		t.Errorf("by the variable:\n%s", stdout)
	}
	wantFolderOf(t, "paths", "r")
}

func TestFilesKeepTheirModeAndLinks(t *testing.T) {
	inFolderWith(t, "private")
	if err := errors.Join(os.Symlink("private", "link"), os.Symlink("new", "dangling")); err != nil {
		t.Fatal(err)
	}
	explainTo(t, "-o junit=link,csv=dangling")
	wantFileWith(t, "private", openings[junitFormat])
	wantFileWith(t, "new", openings[csvFormat])
	wantFolderOf(t, "dangling", "link", "new", "private")
	if info, err := os.Stat("private"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestPipesTakeAnOutput(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	explainTo(t, fmt.Sprint("-o csv=/dev/fd/", writer.Fd()))
	writer.Close()
	if text, err := io.ReadAll(reader); err != nil || !strings.HasPrefix(string(text), openings[csvFormat]) {
		t.Errorf("%q, %v", text, err)
	}
}

// Without the refusal, each of these would complain of the missing --mesh.
func TestBadOutputsAreRefusedBeforeTheRun(t *testing.T) {
	inFolderWith(t, "operator.token")
	for flags, want := range map[string]string{
		"-o junt=r.xml":            `"junt" is no format`,
		"-o markdown=":             "is a variable unset?",
		"-o text,json":             "text goes to standard output already",
		"-o json=- -o text":        "json goes to standard output already",
		"-o json=r -o csv=./r":     "give each format its own file",
		"-o junit=nowhere/r.xml":   "in a folder that exists",
		"-o junit=.":               "it is a folder",
		"-o csv=operator.token/in": "not a directory",

		"-o json=operator.token --token-file ./operator.token": "uses that file for something else",
	} {
		wantUsageError(t, "", strings.Fields("matrix "+flags), want)
	}
	wantUsageError(t, "", strings.Fields("explain bond-slave-loss -o junit=r.xml"), "only a run's report")
	wantFolderOf(t, "operator.token")
	wantFileWith(t, "operator.token", "earlier")
}

func TestRunWithoutAReportLeavesNoEarlierResult(t *testing.T) {
	inFolderWith(t, "r.json", "r.md", "r.xml")
	wantUsageError(t, "", strings.Fields("matrix -o junit=r.xml,markdown=r.md,json=r.json,csv=r.csv"), "give either --mesh")
	wantFileWith(t, "r.xml", `<error message="NO REPORT: give either --mesh`)
	wantFileWith(t, "r.md", "NO REPORT")

	// A second failure must not put the first one's error in place of what was kept.
	wantUsageError(t, "", strings.Fields("matrix -o junit=r.xml,markdown=r.md,json=r.json"), "give either --mesh")
	for _, file := range []string{"r.json.stale", "r.md.stale", "r.xml.stale"} {
		wantFileWith(t, file, "earlier")
	}
	wantFolderOf(t, "r.json.stale", "r.md", "r.md.stale", "r.xml", "r.xml.stale")

	explainTo(t, "-o junit=r.xml,markdown=r.md,json=r.json")
	wantFolderOf(t, "r.json", "r.md", "r.xml")
}

func TestOutputThatFailsLosesNoOther(t *testing.T) {
	inFolderWith(t)
	status, stdout, stderr := explainTo(t, "-o json=/dev/full -o junit=r.xml")
	if status != command.StatusInconclusive || !strings.HasPrefix(stdout, openings[textFormat]) || !strings.Contains(stderr, "json=/dev/full") {
		t.Errorf("status %d\n%s%s", status, stdout, stderr)
	}
	wantFileWith(t, "r.xml", "<failure")
}

func TestFileIsNeverHalfWritten(t *testing.T) {
	inFolderWith(t, "r")
	path, _ := filepath.Abs("r")
	err := replaceFile(path, path, func(w io.Writer) error { return errors.Join(writeString("half")(w), io.ErrShortWrite) })
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
	wantFileWith(t, "r", "earlier")
	wantFolderOf(t, "r")
}
