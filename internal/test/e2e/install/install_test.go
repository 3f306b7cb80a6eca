package install

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/build"
)

const top = "../../../.."

func TestInstallAndUninstall(t *testing.T) {
	lab.Need(t, "make")
	built, stage := t.TempDir(), filepath.Join(t.TempDir(), "with space")
	if err := build.Product(t.Context(), build.OwnFlavor(), built); err != nil {
		t.Fatal(err)
	}
	// Cross-compiling takes minutes, and only the agents' places are under test.
	for _, arch := range []string{"amd64", "arm64"} {
		if err := os.Link(filepath.Join(built, "probemesh-agent"), filepath.Join(built, "probemesh-agent-linux-"+arch)); err != nil {
			t.Fatal(err)
		}
	}
	runMake := func(args ...string) {
		t.Helper()
		run(t, "make", append(args, "-C", top, "--old-file=build", "--old-file=agents", "BUILD_DIR="+built, "DESTDIR="+stage, "PREFIX=/opt/mesh")...)
	}
	prefix := filepath.Join(stage, "opt", "mesh")

	runMake("install")
	want := map[string]fs.FileMode{
		"bin/kubectl-probemesh":                       fs.ModeSymlink | 0o777,
		"lib/probemesh/probemesh-agent-linux-amd64":   0o755,
		"lib/probemesh/probemesh-agent-linux-arm64":   0o755,
		"lib/systemd/system/probemesh-agent.service":  0o644,
		"lib/systemd/system/probemesh-server.service": 0o644,
		"share/probemesh/agent.env":                   0o644,
		"share/probemesh/server.env":                  0o644,
		"share/probemesh/alerts.yaml":                 0o644,
	}
	for _, program := range []string{"probemeshctl", "probemesh-agent", "probemesh-server"} {
		want["bin/"+program] = 0o755
		want["share/man/man1/"+program+".1.gz"] = 0o644
		want["share/doc/"+program+"/copyright"] = 0o644
		want["share/bash-completion/completions/"+program] = 0o644
		want["share/fish/vendor_completions.d/"+program+".fish"] = 0o644
		want["share/zsh/site-functions/_"+program] = 0o644
		if got := run(t, filepath.Join(prefix, "bin", program), "--version"); !strings.HasPrefix(got, program+" version ") {
			t.Errorf("%s --version printed %q", program, got)
		}
		wantText(t, filepath.Join(prefix, "share/zsh/site-functions/_"+program), "#compdef "+program+"\n")
	}
	if diff := cmp.Diff(want, files(t, stage, prefix)); diff != "" {
		t.Errorf("installed files (-want +got):\n%s", diff)
	}
	if help := run(t, filepath.Join(prefix, "bin/kubectl-probemesh"), "check", "--help"); !strings.Contains(help, "kubectl probemesh check [flags]") {
		t.Errorf("as kubectl's plug-in, its help is:\n%s", help)
	}
	for _, service := range []string{"probemesh-agent", "probemesh-server"} {
		wantText(t, filepath.Join(prefix, "lib/systemd/system", service+".service"), "\nExecStart=/opt/mesh/bin/"+service)
	}

	const usersOwn = "share/probemesh/notes"
	if err := os.WriteFile(filepath.Join(prefix, usersOwn), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	runMake("uninstall", "ARCHES=amd64")
	if diff := cmp.Diff(map[string]fs.FileMode{usersOwn: 0o600}, files(t, stage, prefix)); diff != "" {
		t.Errorf("files after uninstall (-want +got):\n%s", diff)
	}
}

func TestPackageVersionsSortAsHistoryDoes(t *testing.T) {
	lab.Need(t, "dpkg")
	earlier := "0"
	for _, c := range []struct{ described, seconds, want string }{
		{"", "0", "0.0.0+19700101000000"},
		{"f00dfee", "60", "0.0.0+19700101000100.f00dfee"},
		{"1234567", "61", "0.0.0+19700101000101.1234567"},
		{"1234567-dirty", "61", "0.0.0+19700101000101.1234567.dirty"},
		{"v1.2.0-rc.1", "0", "1.2.0-rc.1"},
		{"v1.2.0-rc.1-2-gf00dfee", "0", "1.2.0-rc.1+2.gf00dfee"},
		{"v1.2.0", "0", "1.2.0"},
		{"v1.2.0-9-gf00dfee", "0", "1.2.0+9.gf00dfee"},
		{"v1.2.0-10-g1234567-dirty", "0", "1.2.0+10.g1234567.dirty"},
		{"1.2.1", "0", "1.2.1"},
	} {
		got := strings.TrimSpace(run(t, top+"/deploy/package/version.sh", c.described, c.seconds))
		if got != c.want {
			t.Errorf("%q became %q, want %q", c.described, got, c.want)
		}
		packaged := strings.Replace(got, "-", "~", 1) // as a package spells a pre-release
		run(t, "dpkg", "--validate-version", packaged)
		run(t, "dpkg", "--compare-versions", earlier, "lt", packaged)
		earlier = packaged
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // without the variables of an outer make
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
	return string(printed)
}

// files returns the mode of each file in a folder, by its path from base.
func files(t *testing.T, folder, base string) map[string]fs.FileMode {
	t.Helper()
	modes := map[string]fs.FileMode{}
	err := filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			modes[strings.TrimPrefix(path, base+"/")] = info.Mode()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return modes
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	if text, err := os.ReadFile(path); err != nil || !strings.Contains(string(text), want) {
		t.Errorf("want %q in %s (%v):\n%s", want, path, err, text)
	}
}
