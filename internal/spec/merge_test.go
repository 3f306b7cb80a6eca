package spec

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func loadTwo(a, b string) (*pb.Spec, error) {
	return load(source{file: "a", text: []byte("version: 1\n" + a)}, source{file: "b", text: []byte("version: 1\n\n" + b)})
}

func TestTwoFilesAreOneSpec(t *testing.T) {
	got, err := loadTwo(`profiles: [etcd, flannel]
nodes: [{name: n1, roles: db, address: 192.0.2.1}]
rules: [{from: all, to: db, ports: [5432], network: storage}]
endpoints: [tcp://registry.example:5000]
limits: {latency: 1s, loss: 1%}`, `profiles: [flannel]
networks: [{name: storage, cidr: 192.0.2.0/24}]
nodes: [{name: N1, roles: [db, etcd], address: 192.0.2.1, state: joined}, n2]
rules: [{from: all, to: all, ports: [6443]}]
endpoints: [tcp://registry.example:5000]
limits: {latency: 1000ms, clockSkew: 2s}`)
	if err != nil {
		t.Fatal(err)
	}
	want, err := loadTwo(`profiles: [etcd, flannel]
networks: [{name: storage, cidr: 192.0.2.0/24}]
nodes: [{name: n1, roles: [db, etcd], address: 192.0.2.1, state: joined}, n2]
rules: [{from: all, to: db, ports: [5432], network: storage}, {from: all, to: all, ports: [6443]}]
endpoints: [tcp://registry.example:5000]
limits: {latency: 1s, loss: 1%, clockSkew: 2s}`, "")
	if err != nil {
		t.Fatal(err)
	}
	anyOrigin := cmp.FilterPath(func(p cmp.Path) bool { return strings.Contains(p.Last().String(), `"origin"`) }, cmp.Ignore())
	if diff := cmp.Diff(want, got, protocmp.Transform(), anyOrigin); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if rules := got.GetRules(); rules[0].GetOrigin() != "a:4" || rules[1].GetOrigin() != "b:6" {
		t.Errorf("rules: %v", rules)
	}
}

func TestAContradictionNamesBothFiles(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"limits: {loss: 0%}", "limits: {loss: 1%}", "the limit of loss"},
		{"limits: {latency: 1ms}", "limits: {latency: 2ms}", "the limit of latency"},
		{"networks: [{cidr: 192.0.2.0/24, mtu: 9000}]", "networks: [{cidr: 192.0.2.0/24, mtu: 1500}]", "the mtu of 192.0.2.0/24"},
		{"roles: [{name: db, otherwise: all}]", "roles: [{name: db, otherwise: n1}]", "of the role db"},
		{"nodes: [{name: n1, state: joined}]", "nodes: [{name: n1, state: candidate}]", "the state of n1"},
		{"nodes: [{name: n1, address: 192.0.2.1}]", "nodes: [{name: n1, address: 192.0.2.2}]", "the address of n1"},
		{"nodes: [{name: n1, address: 192.0.2.1}]", "nodes: [{name: n2, address: 192.0.2.1}]", "n2 has the address 192.0.2.1, and so has n1"},
	} {
		_, err := loadTwo(c.a, c.b)
		if err == nil || !strings.HasPrefix(err.Error(), "b:3: ") || !strings.Contains(err.Error(), "a:2") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s and %s: %v", c.a, c.b, err)
		}
	}
}
