package compat

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// The first release wrote the tokens, which guard nothing, and its server stored the runs of these reports.
func TestSavedTokensAndHistoryStillServe(t *testing.T) {
	l := lab.NewPlain(t, 1)
	for _, name := range []string{trust.OperatorFile, trust.AgentFile} {
		l.WriteFile(name, read(t, "testdata/tokens/"+name))
	}
	l.StartMesh()
	l.Node(1).Must("cp", "-r", kept(t, "data-dir")[0], "data")
	l.Node(1).StartServer("--data-dir", "data")
	ctl := l.Operator.Ctl("--server", lab.Mgmt(1))

	for _, path := range kept(t, "reports/[345]-*.json") {
		saved := new(pb.Report)
		if err := protojson.Unmarshal([]byte(read(t, path)), saved); err != nil {
			t.Fatal(err)
		}
		shown := ctl.Run("show", saved.GetId(), "-o", "json").WantStatus(command.StatusFail).Report()
		if diff := cmp.Diff(conclusions(saved), conclusions(shown.Report)); diff != "" {
			t.Errorf("%s (-saved +now):\n%s", path, diff)
		}
	}
	ctl.Run("nodes").WantStatus(0)
}
