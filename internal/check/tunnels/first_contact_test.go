package tunnels_test

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/tunnels"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/internal/test/fixture/written"
)

func load(t *testing.T, nodes int, request *pb.Request) *evidence.Evidence {
	t.Helper()
	report, err := fixture.Run(fixture.Flat(nodes), request)
	if err != nil {
		t.Fatal(err)
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

func TestOneWayOfEachPairGoesFirst(t *testing.T) {
	for nodes := 2; nodes <= 9; nodes++ {
		ev := load(t, nodes, &pb.Request{Ports: []string{"ipip"}})
		receivesFirst := map[*evidence.Endpoint]bool{}
		for path := range ev.Paths() {
			second := tunnels.IsSecondWay(ev, path)
			if second == tunnels.IsSecondWay(ev, evidence.Path{Source: path.Destination, Destination: path.Source, Port: path.Port}) {
				t.Errorf("of %d nodes, %s and %s send at the same time", nodes, path.Source.Addr(), path.Destination.Addr())
			}
			if !second {
				receivesFirst[path.Destination] = true
			}
		}
		if nodes >= 3 && len(receivesFirst) != nodes {
			t.Errorf("of %d nodes, only %d are ever the first receiver", nodes, len(receivesFirst))
		}
	}
}

func TestNoWayWaitsWithoutNeed(t *testing.T) {
	for name, request := range map[string]*pb.Request{
		"protocols with ports": {Ports: []string{"80", "53/udp", "8472/vxlan"}},
		"no way back":          {Spec: written.Spec("rules: [{from: n1, to: [n2, n3], ports: [ipip]}]")},
	} {
		ev, paths := load(t, 3, request), 0
		for path := range ev.Paths() {
			paths++
			if tunnels.IsSecondWay(ev, path) {
				t.Errorf("%s: %s from %s to %s waits", name, path.Port, path.Source.Addr(), path.Destination.Addr())
			}
		}
		if paths == 0 {
			t.Errorf("%s: no path was planned", name)
		}
	}
}

func TestAPassWithoutPortsIsQualified(t *testing.T) {
	for name, want := range map[string]bool{"ipip": true, "esp": true, "vrrp": true, "8472/vxlan": false, "80": false} {
		report := fixture.Report(fixture.Flat(2), name)
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		notes := strings.Join(report.GetNotes(), "\n")
		if got := strings.Contains(notes, "stateful firewall"); got != want {
			t.Errorf("%s: the notes are %q", name, notes)
		}
	}
}
