package inventory

import (
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func node(name string) string {
	return "---\n{apiVersion: v1, kind: Node, metadata: {name: " + name + "}, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}}\n"
}

func TestMerging(t *testing.T) {
	for name, c := range map[string]struct {
		a, b string
		want []string
	}{
		"by name in any case": {"[etcd]\nN1", "n1 192.0.2.1", []string{"N1 ip=192.0.2.1 roles=etcd ssh=@192.0.2.1:22"}},
		"by MAC": {
			"name,mac\na,00:00:5e:00:53:01", "name,mac\nb,00-00-5E-00-53-01", []string{"a aka=b mac=00:00:5e:00:53:01", "b:2: b is taken for a (a:2), whose address or MAC it has"},
		},
		"by address, under the real name": {
			"[etcd]\n192.0.2.1", node("n1"), []string{"n1 ip=192.0.2.1 roles=etcd,worker state=joined ssh=@192.0.2.1:22"},
		},
		"not through a forwarder": {
			"a ansible_host=hv ansible_port=1", "b ansible_host=hv ansible_port=2", []string{"a ssh=@hv:1", "b ssh=@hv:2"},
		},
		"not through a NAT": {"a access_ip=203.0.113.1", "b access_ip=203.0.113.1", []string{"a", "b"}},
		"not two Nodes with one address": {node("a") + node("b"), "a", []string{
			"a ip=192.0.2.1 roles=worker state=joined", "b ip=192.0.2.1 roles=worker state=joined",
			"a:4: b has the address 192.0.2.1, and so has a (a:2); correct one of them, or list the machine under one name",
		}},
		"with disagreements": {"[new_nodes]\nn1 ip=192.0.2.9", node("n1"), []string{
			"n1 ip=192.0.2.9,192.0.2.1 roles=new_nodes,worker state=joined",
			"b:2: this and a:2 differ on whether n1 has joined; it counts as joined",
			"b:2: n1 has the address 192.0.2.1 here and 192.0.2.9 at a:2; it must have both",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := Load(writeFiles(t, "a", c.a, "b", c.b), nil)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, describe(l), c.want)
		})
	}
}

func TestContradictions(t *testing.T) {
	_, err := Load(writeFiles(t, "a", "n1 192.0.2.1\nn2 192.0.2.2", "b", "n1 192.0.2.2"), nil)
	expectError(t, err, "b:1: 192.0.2.2 makes one machine of n2 (a:2) and n1 (a:1), which are listed as two; correct the record that is out of date")
	_, err = Load(writeFiles(t, "a", "name,mac\nn1,00:00:5e:00:53:01\nn2,00:00:5e:00:53:02", "b", "name,mac\nn1,00:00:5e:00:53:02"), nil)
	expectError(t, err, "b:2: 00:00:5e:00:53:02 makes one machine of n2 (a:3) and n1 (a:2), which are listed as two; correct the record that is out of date")
	_, err = Load(writeFiles(t, "a", "n3 192.0.2.3", "b", "n4 192.0.2.3"), nil)
	expectError(t, err, "b:1: n4 has the address 192.0.2.3, and so has n3 (a:1); correct one, or give them one name if they are one machine")
	_, err = Load(writeFiles(t, "a", "n1 api_port=6443", "b", "n2 api_port=8443"), nil)
	expectError(t, err, "b: the API port is 8443 here and 6443 in a; make them agree, or leave one file out")
}

func TestFirstListRules(t *testing.T) {
	own := []listing.Host{{NodeRecord: &pb.NodeRecord{Name: "mine", State: pb.NodeState_NODE_STATE_CANDIDATE, Addresses: []string{"192.0.2.9"}}}}
	listed := []listing.Host{
		{NodeRecord: &pb.NodeRecord{Name: "machine", Aliases: []string{"link", "MINE"}, State: pb.NodeState_NODE_STATE_JOINED, Addresses: []string{"192.0.2.1"}}},
		{NodeRecord: &pb.NodeRecord{Name: "metal", Aliases: []string{"link"}, Roles: []string{"etcd"}}},
	}
	before := describeHosts(append(own, listed...))
	hosts, err := MergeHosts(own, listed)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, describeHosts(hosts), []string{"mine aka=machine,link,metal ip=192.0.2.9 other=192.0.2.1 roles=etcd state=candidate"})
	expect(t, describeHosts(append(own, listed...)), before)
}
