package ssh

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestTalosNodesAreTriedOnlyIfNamed(t *testing.T) {
	listed := []listing.Host{{NodeRecord: &pb.NodeRecord{Name: "cp1", Origin: "talconfig.yaml:4"}, WithoutSSH: true}}
	if _, err := Targets(nil, listed); err == nil || !strings.HasPrefix(err.Error(), "talconfig.yaml:4: cp1 runs Talos") || !strings.Contains(err.Error(), "--kube") {
		t.Errorf("got %v", err)
	}
	if targets, err := Targets([]string{"live@cp1"}, listed); err != nil || len(targets) != 1 || targets[0].Record == nil {
		t.Errorf("got %v, %v", targets, err)
	}
}
