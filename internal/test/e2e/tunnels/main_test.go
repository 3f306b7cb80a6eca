package tunnels

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const everyTunnel = "8472/vxlan,6081/geneve,ipip,esp,vrrp"

func newLab(t *testing.T, programs ...string) *lab.Lab {
	t.Helper()
	t.Parallel()
	lab.Need(t, programs...)
	return lab.New(t)
}

// onData asks for ports on both IP versions of the data network.
func onData(ports string) []string {
	return []string{"--port", ports, "--network", lab.DataNetwork + "," + lab.Data6Network}
}
