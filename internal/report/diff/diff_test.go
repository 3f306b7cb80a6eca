package diff_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func compare(t rapid.TB, from, to *pb.Report) *pb.Diff {
	t.Helper()
	load := func(report *pb.Report) *evidence.Evidence {
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		ev, err := evidence.Load(report)
		if err != nil {
			t.Fatal(err)
		}
		return ev
	}
	return diff.Compare(load(from), load(to))
}

// blocked returns a run of four nodes in which the network drops these ports from n1 to n2.
func blocked(positions ...int) *pb.Report {
	report := fixture.Report(fixture.Flat(4), "6443", "10250")
	for _, position := range positions {
		fixture.LoseOnWire(report, 0, 1, position)
	}
	return report
}

func TestFates(t *testing.T) {
	withoutN2 := fixture.Report(slices.Delete(fixture.Flat(4), 1, 2), "6443", "10250")
	withoutN2.Nodes = append(withoutN2.Nodes, &pb.Node{Name: "n2", Presence: pb.Presence_PRESENCE_UNREACHABLE})
	filtered := blocked(0)
	filtered.Traces[0].AtDestination.Request = &pb.Sighting{Interfaces: []string{"eth0"}}

	for name, c := range map[string]struct {
		from, to *pb.Report
		want     []string
	}{
		"sound":         {blocked(), blocked(), nil},
		"broken":        {blocked(), blocked(0), []string{"FATE_APPEARED network-block "}},
		"healed":        {blocked(0), blocked(), []string{"FATE_CLEARED network-block "}},
		"as it was":     {blocked(0), blocked(0), []string{"FATE_REMAINS network-block "}},
		"spreading":     {blocked(0), blocked(0, 1), []string{"FATE_CHANGED network-block now also concerns 10250/tcp"}},
		"another port":  {blocked(0), blocked(1), []string{"FATE_APPEARED network-block ", "FATE_CLEARED network-block "}},
		"node returned": {withoutN2, blocked(), []string{"FATE_CLEARED node-unreachable "}},
		"port left out": {blocked(0), fixture.Report(fixture.Flat(4), "10250"),
			[]string{"FATE_UNVERIFIED network-block the second run did not check 1 of its 1 path"}},
		"node absent": {blocked(0), withoutN2,
			[]string{"FATE_APPEARED node-unreachable ", "FATE_UNVERIFIED network-block the second run did not check n2"}},
		"hidden": {blocked(0), filtered,
			[]string{"FATE_APPEARED firewall-block ", "FATE_UNVERIFIED network-block 1 of its 1 path failed again, with another finding"}},
	} {
		got := each.Map(compare(t, c.from, c.to).GetFindings(), func(c *pb.FindingChange) string {
			return fmt.Sprint(c.GetFate(), " ", c.GetFinding().GetCode(), " ", c.GetDetail())
		})
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func bonded() []*pb.Host {
	hosts := []*pb.Host{
		fixture.Bonded("n1", pb.BondMode_BOND_MODE_LACP, "10.20.0.1/24"),
		fixture.Bonded("n2", pb.BondMode_BOND_MODE_LACP, "10.20.0.2/24"),
	}
	hosts[1].Routes = []*pb.Route{{Destination: "0.0.0.0/0", Table: 254, Type: "unicast", NextHops: []*pb.NextHop{{Interface: "bond0", Gateway: "10.20.0.254"}}}}
	return hosts
}

func link(host *pb.Host, name string) *pb.Link {
	return host.GetLinks()[slices.IndexFunc(host.GetLinks(), func(l *pb.Link) bool { return l.GetName() == name })]
}

func TestHostChangesStandBesideTheFinding(t *testing.T) {
	hosts := bonded()
	link(hosts[1], "bond0").Mtu = 9000
	link(hosts[1], "bond0").Addresses = append(link(hosts[1], "bond0").Addresses, &pb.Address{Prefix: "10.30.0.2/24"})
	link(hosts[1], "eth1").Carrier = false
	hosts[1].Routes[0].NextHops[0].Gateway = "10.20.0.253"

	text := render.Diff(compare(t, fixture.Report(bonded(), "6443"), fixture.Report(hosts, "6443")), render.Style{Width: 200})
	for _, want := range []string{
		"APPEARED", "bond-slave-down", "meanwhile: n2 bond0 mtu 1500 → 9000", "new: 10.30.0.2/24", "up → no carrier",
		"active in bond0", "0.0.0.0/0 via 10.20.0.254 dev bond0 → 0.0.0.0/0 via 10.20.0.253 dev bond0",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in\n%s", want, text)
		}
	}
}

func TestWhatAlwaysChangesIsNoChange(t *testing.T) {
	hosts := bonded()
	pod := fixture.Link(pb.LinkKind_LINK_KIND_VETH, "cali0123456789a")
	pod.Index = 40
	hosts[0].Links, hosts[0].Instance = append(hosts[0].Links, pod), "restarted"
	hosts[0].Routes = []*pb.Route{{Destination: "10.244.0.7/32", Table: 254, Type: "unicast", NextHops: []*pb.NextHop{{Interface: pod.GetName()}}}}
	link(hosts[0], "eth0").CarrierChanges = 2
	link(hosts[0], "eth0").SwitchPort = &pb.SwitchPort{System: "leaf1", Port: "Ethernet1"}
	link(hosts[0], "bond0").Addresses = append(link(hosts[0], "bond0").Addresses,
		&pb.Address{Prefix: "2001:db8::77/64", Flags: []pb.AddressFlag{pb.AddressFlag_ADDRESS_FLAG_TEMPORARY}})
	if changes := compare(t, fixture.Report(bonded(), "6443"), fixture.Report(hosts, "6443")).GetHostChanges(); len(changes) > 0 {
		t.Errorf("got %v", changes)
	}
}

func TestOnlyWhatPassedIsCleared(t *testing.T) {
	faulty := rapid.Custom(func(t *rapid.T) *pb.Report {
		report := fixture.Report(fixture.Flat(4), "6443", "10250")
		for _, path := range rapid.SliceOfNDistinct(rapid.IntRange(0, 31), 0, 4, rapid.ID).Draw(t, "paths") {
			if from, to := path%4, path/4%4; from != to {
				fixture.LoseOnWire(report, from, to, path/16)
			}
		}
		return report
	})
	rapid.Check(t, func(t *rapid.T) {
		from, to := faulty.Draw(t, "from"), faulty.Draw(t, "to")
		for _, change := range compare(t, from, proto.CloneOf(from)).GetFindings() {
			if change.GetFate() != pb.Fate_FATE_REMAINS {
				t.Fatalf("a run differs from itself: %v", change)
			}
		}
		for _, change := range compare(t, from, to).GetFindings() {
			position := slices.Index(from.GetFindings(), change.GetFinding())
			for _, trace := range to.GetTraces() {
				failedBefore := slices.ContainsFunc(from.GetVerdicts(), func(v *pb.PathVerdict) bool {
					return int(v.GetFinding()) == position && v.GetSource() == trace.GetSource() &&
						proto.Equal(v.GetPort(), trace.GetPort()) && spans.Set(v.GetDestinations()).Contains(trace.GetDestination())
				})
				if change.GetFate() == pb.Fate_FATE_CLEARED && failedBefore {
					t.Fatalf("%v is cleared, and its path still fails", change)
				}
			}
		}
	})
}
