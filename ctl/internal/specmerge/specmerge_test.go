package specmerge

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestTheSpecHasTheLastWordAndTheInventoryMovesTheAPI(t *testing.T) {
	spec := filepath.Join(t.TempDir(), "spec.yaml")
	if err := os.WriteFile(spec, []byte("version: 1\nnodes: [{name: cp1, address: 192.0.2.9}]\nrules: [{from: all, to: cp1, ports: [6443]}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	gathered, err := Files{Specs: []string{spec}, Profiles: []string{"kubeadm"}, Inventories: []string{"-"}}.Read(strings.NewReader(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1, bindPort: 8443}
nodeRegistration: {name: cp1}`))
	if err != nil {
		t.Fatal(err)
	}
	nodes := gathered.Spec.GetNodes()
	if len(nodes) != 1 || !slices.Equal(nodes[0].GetAddresses(), []string{"192.0.2.9"}) || !slices.Contains(nodes[0].GetRoles(), "control-plane") {
		t.Errorf("nodes: %v", nodes)
	}
	asks := func(fromProfile bool, port string) bool {
		return slices.ContainsFunc(gathered.Spec.GetRules(),
			func(r *pb.Rule) bool { return r.GetFromProfile() == fromProfile && slices.Contains(r.GetPorts(), port) })
	}
	if !asks(true, "8443/tls") || asks(true, "6443/tls") || !asks(false, "6443/tcp") {
		t.Errorf("rules: %v", gathered.Spec.GetRules())
	}
}
