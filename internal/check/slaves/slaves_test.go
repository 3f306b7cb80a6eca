package slaves_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/slaves"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// bondFindings leaves out the warnings on slaves that the made-up evidence does not exercise.
func bondFindings(t *testing.T, report *pb.Report) (lines []string) {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	for _, f := range report.GetFindings() {
		if f.GetCode() != string(finding.BondSlaveUnverified) {
			lines = append(lines, f.GetCode()+" "+f.GetMessage())
		}
	}
	return lines
}

func TestWhatABondsStateShows(t *testing.T) {
	const inUse, alone, defaulted = 0x3d, 0x05, 0x05 | topology.LACPDefaulted
	idle := func(aggregator, own, partner uint32) func(*pb.Link) {
		return func(slave *pb.Link) {
			slave.Slave.Standby, slave.Slave.Lacp = true, &pb.Lacp{Aggregator: aggregator, ActorState: own, PartnerState: partner}
		}
	}
	for name, c := range map[string]struct {
		change func(eth1 *pb.Link)
		want   string
	}{
		"sound":         {func(*pb.Link) {}, ""},
		"unknown speed": {func(slave *pb.Link) { slave.SpeedMbps = 0 }, ""},
		"slow":          {func(slave *pb.Link) { slave.SpeedMbps = 1000 }, "bond-config n1 bond0: its slaves run at unequal speeds"},
		"unplugged":     {func(slave *pb.Link) { slave.Carrier = false }, "bond-slave-down n1 bond0: slave eth1 has no carrier"},
		"split":         {idle(2, alone, alone), "lacp-split n1 bond0: its slaves are in different LACP aggregators, and only one is used"},
		"suspended":     {idle(1, alone, alone), "lacp-split n1 bond0: LACP keeps eth1 out of the aggregation"},
		"unheard":       {idle(1, alone, defaulted), "bond-slave-loss n1 bond0: slave eth1 hears the switch, and the switch does not hear it"},
	} {
		host := fixture.Bonded("n1", pb.BondMode_BOND_MODE_LACP, "10.20.0.1/16")
		for _, slave := range host.GetLinks()[1:] {
			slave.SpeedMbps, slave.Slave.Lacp = 10000, &pb.Lacp{Aggregator: 1, ActorState: inUse, PartnerState: inUse}
		}
		c.change(host.GetLinks()[2])
		report := fixture.Report([]*pb.Host{host, fixture.Flat(2)[1]}, "80")
		if got := strings.Join(bondFindings(t, report), "\n"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPartnerInFallbackIsAWarning(t *testing.T) {
	host := fixture.Bonded("n1", pb.BondMode_BOND_MODE_LACP, "10.20.0.1/16")
	for _, slave := range host.GetLinks()[1:] {
		slave.Slave.Lacp = &pb.Lacp{Aggregator: 1, ActorState: 0x3d, PartnerState: 0x3d | topology.LACPDefaulted}
	}
	report := fixture.Report([]*pb.Host{host, fixture.Flat(2)[1]}, "80")
	got := strings.Join(bondFindings(t, report), "\n")
	if !strings.Contains(got, "has fallen back") || report.GetSummary().GetResult() == pb.Result_RESULT_FAIL {
		t.Errorf("got %q and %v, want a warning of the fallback", got, report.GetSummary().GetResult())
	}
}

// sendFrames records frames from the first endpoint's slave to the second endpoint.
func sendFrames(report *pb.Report, slave string, arrived, lost int) {
	for i := range arrived + lost {
		trace := &pb.Trace{
			Destination: 1, Port: report.GetRows()[0].GetPorts()[0], SourcePorts: []uint32{uint32(40000 + len(report.GetTraces()))},
			Round: 2, Purpose: pb.Purpose_PURPOSE_SLAVE, Method: pb.Method_METHOD_FRAME, PinnedTo: slave,
			Outcome: pb.Outcome_OUTCOME_SENT, AtSource: new(pb.Testimony), AtDestination: new(pb.Testimony),
		}
		if i < arrived {
			trace.AtDestination.Request = &pb.Sighting{Admitted: true}
		}
		report.Traces = append(report.Traces, trace)
	}
}

func TestSlaveIsBlamedOnlyForLosingMoreThanItsSibling(t *testing.T) {
	for _, c := range []struct {
		frames, lostByEth0, lostByEth1 int
		want                           string
	}{
		{16, 0, 16, "slave eth1 loses everything it sends"},
		{80, 0, 24, "slave eth1 loses some of what it sends"},
		{336, 0, 17, "slave eth1 loses some of what it sends"},
		{80, 40, 80, "slave eth1 loses everything it sends"},
		{80, 0, 2, ""},
		{80, 20, 28, ""},
	} {
		host := fixture.Bonded("n1", pb.BondMode_BOND_MODE_BALANCE_XOR, "10.20.0.1/16")
		report := fixture.Report([]*pb.Host{host, fixture.Flat(2)[1]}, "80/udp")
		sendFrames(report, "eth0", c.frames-c.lostByEth0, c.lostByEth0)
		sendFrames(report, "eth1", c.frames-c.lostByEth1, c.lostByEth1)
		const prefix = "bond-slave-loss n1 bond0: "
		blamed := slices.DeleteFunc(bondFindings(t, report), func(line string) bool { return !strings.HasPrefix(line, prefix) })
		if got := strings.TrimPrefix(strings.Join(blamed, "\n"), prefix); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func examine(t *testing.T, report *pb.Report) *check.Case {
	t.Helper()
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	c, err := diagnose.Examine(ev)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestLossySlaveClaimsTheFollowUpsThatCrossItsAddress(t *testing.T) {
	for _, c := range []struct {
		source, lostByEth1 int
		claimed            bool
	}{{0, 16, true}, {0, 0, false}, {2, 16, false}} {
		hosts := fixture.Flat(3)
		hosts[0] = fixture.Bonded("n1", pb.BondMode_BOND_MODE_BALANCE_RR, "10.20.0.1/16")
		report := fixture.Report(hosts, "80")
		sendFrames(report, "eth0", 16, 0)
		sendFrames(report, "eth1", 16-c.lostByEth1, c.lostByEth1)
		report.Traces = append(report.Traces, &pb.Trace{
			Source: uint32(c.source), Destination: 1, Port: report.GetRows()[0].GetPorts()[0], SourcePorts: []uint32{50000},
			Round: 2, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET, Outcome: pb.Outcome_OUTCOME_ANSWERED, FollowedUp: true,
			AtSource:      &pb.Testimony{Request: new(pb.Sighting), FollowUp: new(pb.Sighting)},
			AtDestination: &pb.Testimony{Request: &pb.Sighting{Admitted: true}},
		})
		examined := examine(t, report)
		claimant := examined.Claimant(examined.Probes[len(examined.Probes)-1])
		if claimed := claimant != nil && claimant.Code == finding.BondSlaveLoss; claimed != c.claimed {
			t.Errorf("%+v: claimed by %+v", c, claimant)
		}
	}
}

func TestNamedSlaveThatSentNothingKeepsTheRunFromPassing(t *testing.T) {
	for sender, want := range map[string]bool{"eth0": true, "eth1": false} {
		host := fixture.Bonded("n1", pb.BondMode_BOND_MODE_BALANCE_XOR, "10.20.0.1/16")
		report := fixture.Report([]*pb.Host{host, fixture.Flat(2)[1]}, "80/udp")
		report.Request.Pair = &pb.Pair{Source: "n1", SourceInterface: "eth1", Destination: "n2"}
		sendFrames(report, sender, 16, 0)
		caveats := slaves.Check.Caveats(examine(t, report))
		if blocked := len(caveats) == 1 && caveats[0].Blocking; blocked != want {
			t.Errorf("sent by %s: got %+v", sender, caveats)
		}
	}
}
