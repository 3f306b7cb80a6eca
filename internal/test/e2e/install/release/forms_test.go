//go:build dist

package release

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// installation says where the files of probemeshctl are, and where kubectl finds it.
type installation struct{ prefix, plugin string }

func under(prefix string) installation {
	return installation{prefix, filepath.Join(prefix, "bin/kubectl-probemesh")}
}

// forms install probemeshctl in the lab's folder.
var forms = map[string]func(*testing.T, *lab.Lab) installation{
	"deb": func(t *testing.T, l *lab.Lab) installation {
		root := filepath.Join(l.Dir, "root")
		l.Operator.Must("mkdir", "-p", root+"/var/lib/dpkg")
		l.Operator.Must("dpkg", "--root", root, "--log", os.DevNull, "--install", artifact(t, "probemeshctl_*_"+runtime.GOARCH+".deb"))
		return under(root + "/usr")
	},
	"rpm": func(t *testing.T, l *lab.Lab) installation {
		root := filepath.Join(l.Dir, "root")
		arch := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
		l.Operator.Must("rpm", "--root", root, "--dbpath", "/rpm", "--install", artifact(t, "probemeshctl-*."+arch+".rpm"))
		return under(root + "/usr")
	},
	"archive": func(t *testing.T, l *lab.Lab) installation {
		l.Operator.Must("mkdir", "local")
		l.Operator.Must("tar", "-C", "local", "--strip-components=1", "--no-overwrite-dir", "-xf", artifact(t, "probemesh_*_linux_"+runtime.GOARCH+".tar.gz"))
		return under(filepath.Join(l.Dir, "local"))
	},
	"krew": installAsKrewDoes,
}

func installAsKrewDoes(t *testing.T, l *lab.Lab) installation {
	var manifest struct {
		Spec struct {
			Platforms []struct {
				URI, Sha256, Bin string
				Selector         struct {
					Labels struct{ OS, Arch string } `yaml:"matchLabels"`
				}
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(l.Operator.Must("cat", artifact(t, "probemesh.yaml"))), &manifest))

	installed := installation{filepath.Join(l.Dir, "store"), filepath.Join(l.Dir, "kubectl-probemesh")}
	for _, platform := range manifest.Spec.Platforms {
		archive := artifact(t, path.Base(platform.URI))
		if sum := l.Operator.Must("sha256sum", archive); strings.Fields(sum)[0] != platform.Sha256 {
			t.Errorf("the manifest has %s for %s", platform.Sha256, sum)
		}
		if listing := l.Operator.Must("tar", "-tvf", archive); regexp.MustCompile(`(?m)^[lh]`).MatchString(listing) {
			t.Errorf("krew refuses links:\n%s", listing)
		}
		if labels := platform.Selector.Labels; labels.OS == runtime.GOOS && labels.Arch == runtime.GOARCH {
			l.Operator.Must("mkdir", installed.prefix)
			l.Operator.Must("tar", "-C", installed.prefix, "-xf", archive)
			must(t, os.Symlink(filepath.Join(installed.prefix, platform.Bin), installed.plugin))
		}
	}
	return installed
}
