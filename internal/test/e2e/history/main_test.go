package history

import (
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	pass         = command.StatusPass
	fail         = command.StatusFail
	badUsage     = command.StatusUsage
	inconclusive = command.StatusInconclusive
)

const serverNumber = 250

// newLab returns a mesh, a host for its server, and probemeshctl for that.
func newLab(t *testing.T, nodes ...int) (*lab.Lab, *lab.Host, lab.Ctl) {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Plain(nodes...)
	host := l.NewHost("server")
	host.Plug("mgmt0", l.Mgmt, lab.Mgmt(serverNumber)+"/24")
	if len(nodes) > 0 {
		l.StartMesh()
	}
	return l, host, l.Operator.Ctl("--server", lab.Mgmt(serverNumber))
}

func decode[M proto.Message](t *testing.T, result lab.Result, message M) M {
	t.Helper()
	if err := protojson.Unmarshal([]byte(result.Stdout), message); err != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	return message
}

// storedIDs returns the IDs of a server's runs, the newest first.
func storedIDs(t *testing.T, ctl lab.Ctl, flags ...string) []string {
	t.Helper()
	list := decode(t, ctl.Run("runs", append(flags, "-o", "json")...).WantStatus(pass), new(pb.ListRunsResponse))
	return each.Map(list.GetRuns(), (*pb.RunEntry).GetId)
}
