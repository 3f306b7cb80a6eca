package plan_test

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/spec"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestDeclaredAddressesChooseTheNetwork(t *testing.T) {
	const declared = "profiles: flannel, nodes: [{name: n1, address: 10.20.0.1}]"
	for text, want := range map[string]string{
		"profiles: flannel":                     "10.20.0.0/24 10.30.0.0/24 fd00::/64",
		declared:                                "10.20.0.0/24",
		declared + ", podRanges: ['fd01::/56']": "10.20.0.0/24 fd00::/64",
		declared + ", networks: [10.30.0.0/24]": "10.30.0.0/24",
		declared + ", rules: [{from: all, to: all, ports: [22], network: 10.30.0.0/24}]": "10.20.0.0/24 10.30.0.0/24",
		declared + ", rules: [{from: all, to: all, ports: [23], expect: blocked}]":       "10.20.0.0/24 10.30.0.0/24 fd00::/64",
	} {
		s, err := spec.Load("-", strings.NewReader("{version: 1, "+text+"}"))
		if err != nil {
			t.Fatal(err)
		}
		hosts := each.Map([]int{1, 2, 3}, func(k int) *pb.Host {
			return fixture.Host(fmt.Sprint("n", k),
				fixture.NIC("eth0", fmt.Sprintf("10.20.0.%d/24", k), fmt.Sprintf("fd00::%d/64", k)), fixture.NIC("eth1", fmt.Sprintf("10.30.0.%d/24", k)))
		})
		report, err := fixture.Run(hosts, &pb.Request{Spec: s})
		if err != nil {
			t.Fatal(err)
		}
		networks := each.Distinct(report.GetEndpoints(), (*pb.Endpoint).GetNetwork)
		if got := strings.Join(networks, " "); got != want || len(report.GetEndpoints()) != len(hosts)*len(networks) {
			t.Errorf("%s: got %d addresses in %s, want every node's in %s", text, len(report.GetEndpoints()), got, want)
		}
	}
}
