package roster_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func mesh() []*pb.Node {
	hosts := fixture.Flat(3)
	hosts[1].Name, hosts[2].Name = "web.a.example", "web.b.example"
	hosts[0].Links[0].Mac = "02:00:00:00:00:01"
	for _, host := range hosts {
		host.Links[0].Addresses = append(host.Links[0].Addresses, &pb.Address{Prefix: "10.0.2.15/24"})
	}
	return append(fixture.Nodes(hosts), &pb.Node{Name: "down", Contacts: []*pb.Contact{{Address: "10.20.0.9:9047"}}})
}

func TestMatch(t *testing.T) {
	type records = []*pb.NodeRecord
	for name, c := range map[string]struct {
		records records
		want    []string // the node of each record, or "" for none
	}{
		"by name, in any case":       {records{{Name: "N1"}}, []string{"n1"}},
		"by alias":                   {records{{Name: "machine", Aliases: []string{"n1"}}}, []string{"n1"}},
		"by MAC":                     {records{{Name: "x", Nics: []*pb.NicRecord{{Mac: "02:00:00:00:00:01"}}}}, []string{"n1"}},
		"by address":                 {records{{Name: "x", OtherAddresses: []string{"10.20.0.2"}}}, []string{"web.a.example"}},
		"named by its address":       {records{{Name: "10.20.0.3"}}, []string{"web.b.example"}},
		"by a gossiped address":      {records{{Name: "x", Addresses: []string{"10.20.0.9"}}}, []string{"down"}},
		"with a domain":              {records{{Name: "n1.cluster.example"}}, []string{"n1"}},
		"with another domain":        {records{{Name: "web.c.example"}}, []string{""}},
		"an ambiguous short name":    {records{{Name: "web"}}, []string{""}},
		"an address that all have":   {records{{Name: "x", Addresses: []string{"10.0.2.15"}}}, []string{""}},
		"a card with no MAC":         {records{{Name: "x", Nics: []*pb.NicRecord{{Name: "eth0"}}}}, []string{""}},
		"a name outranks an address": {records{{Name: "n1", Addresses: []string{"10.20.0.2"}}}, []string{"n1"}},
		"one host is not two of a file's": {
			records{{Name: "n5", Addresses: []string{"10.20.0.1"}, Origin: "a:1"}, {Name: "n1", Origin: "a:2"}}, []string{"", "n1"},
		},
		"but may be in two files": {
			records{{Name: "m", OtherAddresses: []string{"10.20.0.1"}, Origin: "a:1"}, {Name: "n1", Origin: "b:2"}}, []string{"n1", "n1"},
		},
	} {
		nodes, got := mesh(), make([]string, len(c.records))
		missing := roster.Match(c.records, nodes)
		placed := len(missing)
		for _, node := range nodes {
			for _, record := range node.GetRecords() {
				got[record] = node.GetName()
				placed++
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" || placed != len(c.records) {
			t.Errorf("%s: %d records placed; (-want +got):\n%s", name, placed, diff)
		}
	}
}

func TestSelect(t *testing.T) {
	hosts := fixture.Flat(3)
	hosts[0].Roles, hosts[0].State, hosts[1].State = []string{"Control-Plane"}, pb.NodeState_NODE_STATE_JOINED, pb.NodeState_NODE_STATE_JOINED
	spec := &pb.Spec{
		Nodes: []*pb.NodeRecord{{Name: "machine", Aliases: []string{"n2"}, Roles: []string{"control-plane"}, State: pb.NodeState_NODE_STATE_CANDIDATE}},
		Roles: []*pb.Role{{Name: "etcd", Otherwise: []string{"db", "control-plane", "all"}}, {Name: "control-plane", Otherwise: []string{"all"}}},
	}
	nodes := fixture.Nodes(hosts)
	roster.Match(spec.GetNodes(), nodes)
	r, err := roster.New(spec, nodes)
	if err != nil {
		t.Fatal(err)
	}
	for selector, want := range map[string]string{
		"all": "[n1 n2 n3]", "control-plane": "[n1 n2]", "etcd": "[n1 n2]", "candidate": "[n2 n3]",
		"joined + control-plane": "[n1]", "MACHINE": "[n2]", "n3+joined": "[]",
	} {
		if got := fmt.Sprint(r.Names(r.Select(selector))); got != want {
			t.Errorf("%s selects %s, want %s", selector, got, want)
		}
	}
}
