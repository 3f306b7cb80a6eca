package lab

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/probemesh/probemesh/internal/test/lab/build"
)

// AgentPath returns the path of probemesh-agent, for a command line that StartAgent cannot make.
func (l *Lab) AgentPath() string {
	l.t.Helper()
	return l.binary(build.Agent)
}

// ServerPath returns the path of probemesh-server.
func (l *Lab) ServerPath() string {
	l.t.Helper()
	return l.binary(build.Server)
}

// CtlPath returns the path of probemeshctl.
func (l *Lab) CtlPath() string {
	l.t.Helper()
	return l.binary(build.Ctl)
}

func (l *Lab) binary(name build.Binary) string {
	l.t.Helper()
	folder, err := binariesFolder()
	l.check(err, "getting the programs under test")
	return filepath.Join(folder, string(name))
}

var binariesFolder = sync.OnceValues(func() (folder string, err error) {
	if given := os.Getenv(BinariesVariable); given != "" {
		return filepath.Abs(given)
	}
	dependOnSources()
	err = brokerClient().Call("Broker.Binaries", build.OwnFlavor(), &folder)
	return folder, err
})

// dependOnSources lists the module's folders. go test reuses a result until something that the
// test imported or read changes, and the programs under test are otherwise neither.
func dependOnSources() {
	for root, _ := os.Getwd(); root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			list(root)
			return
		}
	}
}

func list(folder string) {
	entries, _ := os.ReadDir(folder) // What cannot be read is not built from.
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			list(filepath.Join(folder, entry.Name()))
		}
	}
}
