//go:build dist

package release

import (
	"debug/elf"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestMain(m *testing.M) { lab.Main(m) }

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// artifact returns the path of the one file in dist/ that matches a pattern.
func artifact(t *testing.T, pattern string) string {
	t.Helper()
	folder, err := filepath.Abs("../../../../../dist")
	must(t, err)
	paths, err := filepath.Glob(filepath.Join(folder, pattern))
	if len(paths) != 1 {
		t.Fatalf("want one %s in dist/, found %q (%v)", pattern, paths, err)
	}
	return paths[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantProgramFor(t *testing.T, arch, path string) {
	t.Helper()
	program, err := elf.Open(path)
	must(t, err)
	defer program.Close()
	if program.Machine != machines[arch] {
		t.Errorf("%s is for %v, want %s", path, program.Machine, arch)
	}
}

func TestEveryFileHasItsChecksum(t *testing.T) {
	folder := filepath.Dir(artifact(t, "SHA256SUMS"))
	operator := lab.New(t).Operator
	checked := operator.Must("env", "-C", folder, "sha256sum", "--check", "SHA256SUMS")
	for name := range strings.FieldsSeq(operator.Must("ls", folder)) {
		if name != "SHA256SUMS" && !strings.Contains(checked, name+": OK") {
			t.Errorf("%s has no checksum", name)
		}
	}
}

func TestEachFormDiagnosesAFault(t *testing.T) {
	for name, install := range forms {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 2)
			installed := install(t, l)
			for arch := range machines {
				wantProgramFor(t, arch, filepath.Join(installed.prefix, "lib/probemesh/probemesh-agent-linux-"+arch))
			}

			l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
			fault := lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "6443/tcp"}
			matrix := []string{"matrix", "--network", lab.DataNetwork, "--port", "6443", "-o", "json"}

			api := kubeapi.Start(l)
			api.AddPlainNodes(l.BridgedPods(1, 2))
			api.Ctl() // This starts its Services.
			l.Operator.Run(installed.plugin, append(matrix, "--kubeconfig", kubeapi.Kubeconfig, "--image", kubeapi.StockImage)...).
				Report().WantErrors(fault)

			for _, node := range l.Nodes() {
				node.StartSSHD(22)
			}
			config := l.WriteFile("config", "User "+lab.Admin+"\nIdentityFile "+lab.SSHKey+"\nUserKnownHostsFile "+lab.KnownHosts+"\n")
			hosts := l.WriteFile("hosts.ini", "n1 ansible_host="+lab.Mgmt(1)+"\nn2 ansible_host="+lab.Mgmt(2)+"\n")
			l.Operator.Run(filepath.Join(installed.prefix, "bin/probemeshctl"), append(matrix, "--ssh", "--ssh-config", config, "-i", hosts)...).
				Report().WantErrors(fault)
		})
	}
}

func TestImageHasTheProgramsForEachProcessor(t *testing.T) {
	for arch := range machines {
		t.Run(arch, func(t *testing.T) {
			l := lab.New(t)
			l.Operator.Must("skopeo", "--insecure-policy", "--override-arch", arch, "copy", "oci-archive:"+artifact(t, "*_oci.tar"), "dir:image")
			l.Operator.Run("skopeo", "inspect", "--config", "dir:image").
				WantOutput(`"architecture": "`+arch, `"User": "65532:65532"`, `"PATH=/usr/bin"`, `"probemesh-agent"`)
			layer := l.Operator.Must("skopeo", "inspect", "--format", "{{index .Layers 0}}", "dir:image")
			l.Operator.Must("mkdir", "root")
			l.Operator.Must("tar", "-C", "root", "-xf", "image/"+strings.TrimPrefix(strings.TrimSpace(layer), "sha256:"))
			for _, program := range []string{"probemeshctl", "probemesh-agent", "probemesh-server"} {
				wantProgramFor(t, arch, filepath.Join(l.Dir, "root/usr/bin", program))
				if arch == runtime.GOARCH {
					l.Operator.Run("chroot", "--userspec=65532:65532", "root", "/usr/bin/"+program, "--version").WantOutput(program + " version")
				}
			}
		})
	}
}
