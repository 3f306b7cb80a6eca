package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	agentUnit  = "probemesh-agent.service"
	serverUnit = "probemesh-server.service"
)

// setting returns the words of all lines of a unit that set key.
func setting(t *testing.T, unit, key string) (words []string) {
	t.Helper()
	for line := range strings.Lines(read(t, deployFolder, "systemd", unit)) {
		if value, found := strings.CutPrefix(line, key+"="); found {
			words = append(words, strings.Fields(value)...)
		}
	}
	return words
}

// capabilitiesOf is setting, with names for the capabilities that the unit gives by number.
func capabilitiesOf(t *testing.T, unit, key string) []string {
	t.Helper()
	names := strings.NewReplacer(strconv.Itoa(unix.CAP_PERFMON), "CAP_PERFMON", strconv.Itoa(unix.CAP_BPF), "CAP_BPF")
	return each.Map(setting(t, unit, key), names.Replace)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	lab.Need(t, "systemd-analyze")
	t.Parallel()
	programs := filepath.Dir(lab.New(t).AgentPath())
	// The most exposure that systemd may find, of 100. A unit with no hardening has 96.
	for unit, exposure := range map[string]string{agentUnit: "30", serverUnit: "17"} {
		path := filepath.Join(t.TempDir(), unit)
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(read(t, deployFolder, "systemd", unit), "=/usr/bin/", "="+programs+"/")), 0o644))

		// A mistyped setting is only a warning, and other units of the machine may have their own.
		if said, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(said), unit) {
			t.Errorf("verifying %s: %v\n%s", unit, err, said)
		}
		if said, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold="+exposure, path).CombinedOutput(); err != nil {
			t.Errorf("%s is too exposed: %v\n%s", unit, err, said)
		}
	}
}

// A variable that is no flag would be ignored in silence.
func TestExampleSettingsAreFlags(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	for file, program := range map[string]string{
		"systemd/agent.env": l.AgentPath(), "provisioning/cloud-init.yaml": l.AgentPath(), "provisioning/butane.yaml": l.AgentPath(),
		"systemd/server.env": l.ServerPath(), "kubernetes/base/server.yaml": l.ServerPath(), "kubernetes/https/server.yaml": l.ServerPath(),
	} {
		help := l.Operator.Must(program, "--help")
		variables := regexp.MustCompile(`PROBEMESH_([A-Z_]+)`).FindAllStringSubmatch(read(t, deployFolder, file), -1)
		if len(variables) == 0 {
			t.Errorf("%s sets nothing", file)
		}
		for _, variable := range variables {
			if flag := "--" + strings.ToLower(strings.ReplaceAll(variable[1], "_", "-")); !strings.Contains(help, flag+" ") {
				t.Errorf("%s sets %s, and there is no %s", file, variable[0], flag)
			}
		}
	}
}
