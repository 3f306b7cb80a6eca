package rate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/rate"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// world is made-up links, which carry 1,000 Mbit/s unless they are listed.
type world struct {
	sends, receives map[string]uint64
	// alter has the last word on each transfer.
	alter func(evidence.Transfer)
}

func (w world) measure(t *testing.T, hosts []*pb.Host) *pb.Report {
	t.Helper()
	for _, host := range hosts {
		host.Steers = true
	}
	report, err := fixture.Run(hosts, &pb.Request{Ports: []string{"6443"}, Throughput: true})
	must(t, err)
	ev, err := evidence.Load(report)
	must(t, err)
	c, err := diagnose.Examine(ev)
	must(t, err)
	planner := rate.NewPlanner(c)
	for orders := planner.Next(); len(orders) > 0; orders = planner.Next() {
		nodes := map[*evidence.Node]bool{}
		for _, order := range orders {
			nodes[order.Source.Node], nodes[order.Destination.Node] = true, true
			transfer := w.transfer(order)
			planner.Record(order, transfer)
			report.Transfers = append(report.Transfers, transfer)
		}
		if len(orders) > rate.MostAtOnce || len(nodes) != 2*len(orders) {
			t.Fatalf("%d transfers at once, on %d nodes", len(orders), len(nodes))
		}
	}
	must(t, diagnose.Conclude(report))
	return report
}

func (w world) transfer(order rate.Order) *pb.Transfer {
	way := order.Way()
	limits := []uint64{1000, w.sends[way.From.Node.GetName()], w.receives[way.To.Node.GetName()]}
	transfer := &pb.Transfer{
		Source: way.From.Position, Destination: way.To.Position, Port: order.Port.Proto(), Alone: order.Alone,
		Load:     &pb.Load{BitsPerSecond: 1e6 * slices.Min(each.Where(limits, func(limit uint64) bool { return limit > 0 }))},
		AtSource: new(pb.TransferEnd), AtDestination: new(pb.TransferEnd),
	}
	if w.alter != nil {
		w.alter(evidence.Transfer{Transfer: transfer, Pair: way})
	}
	return transfer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, report *pb.Report, result pb.Result, findings ...string) {
	t.Helper()
	got := each.Map(report.GetFindings(), func(f *pb.Finding) string {
		return strings.Join(strings.Fields(fmt.Sprint(f.GetCode(), " ", f.GetNode(), " ", f.GetInterface(), " ",
			strings.NewReplacer("DIRECTION_UNSPECIFIED", "", "DIRECTION_", "").Replace(f.GetDirection().String()))), " ")
	})
	if slices.Sort(got); !slices.Equal(got, findings) || report.GetSummary().GetResult() != result {
		t.Errorf("want %v with %q, and got %v with %q and the notes %q", result, findings, report.GetSummary().GetResult(), got, report.GetNotes())
	}
}

const pass, fail, inconclusive = pb.Result_RESULT_PASS, pb.Result_RESULT_FAIL, pb.Result_RESULT_INCONCLUSIVE

func TestEverySlowLinkIsNamed(t *testing.T) {
	for hosts := 3; hosts <= 12; hosts++ {
		for k := 1; k <= hosts; k++ {
			name := fmt.Sprint("n", k)
			slow := map[string]uint64{name: 200}
			want(t, world{sends: slow}.measure(t, fixture.Flat(hosts)), fail, "link-slow "+name+" eth0 EGRESS")
			want(t, world{receives: slow}.measure(t, fixture.Flat(hosts)), fail, "link-slow "+name+" eth0 INGRESS")
			want(t, world{sends: slow, receives: slow}.measure(t, fixture.Flat(hosts)), fail, "link-slow "+name+" eth0 BOTH")
		}
	}
}

func TestEveryOtherHostIsSlow(t *testing.T) {
	slow := map[string]uint64{"n1": 200, "n3": 200}
	want(t, world{sends: slow, receives: slow}.measure(t, fixture.Flat(4)), fail, "link-slow n1 eth0 BOTH", "link-slow n3 eth0 BOTH")
}

func TestTwoHostsCannotTellWhichEnd(t *testing.T) {
	want(t, world{receives: map[string]uint64{"n2": 200}}.measure(t, fixture.Flat(2)), fail, "link-slow n1 EGRESS")
}

func TestStalledTransfersDoNotPass(t *testing.T) {
	want(t, world{alter: func(t evidence.Transfer) { t.Load.BitsPerSecond = 0 }}.measure(t, fixture.Flat(3)), inconclusive)
}

func TestTransfersGrowWithHosts(t *testing.T) {
	report := world{}.measure(t, fixture.Flat(100))
	want(t, report, pass)
	if len(report.GetTransfers()) != 100 {
		t.Errorf("100 sound hosts took %d transfers", len(report.GetTransfers()))
	}
}

func TestWhatIsNotTheLinkIsNotBlamed(t *testing.T) {
	for name, test := range map[string]struct {
		alter  func(evidence.Transfer)
		result pb.Result
	}{
		"a receiver that lags": {func(t evidence.Transfer) { t.Load.ReceiverBehindPercent = 80 }, inconclusive},
		"a sender that lags":   {func(t evidence.Transfer) { t.Load.SenderBehindPercent = 80 }, inconclusive},
		"interrupts":           {func(t evidence.Transfer) { t.AtDestination.ProcessorPercent = 99 }, inconclusive},
		"distance":             {func(t evidence.Transfer) { t.Load.RoundTripMicros = 80_000 }, inconclusive},
		"other traffic":        {func(t evidence.Transfer) { t.AtDestination.OtherBitsPerSecond = 800e6 }, pass},
		"an uplink that the transfers share": {func(t evidence.Transfer) {
			if t.Alone {
				t.Load.BitsPerSecond = 1000e6
			}
		}, pass},
	} {
		t.Run(name, func(t *testing.T) {
			want(t, world{receives: map[string]uint64{"n3": 200}, alter: func(t evidence.Transfer) {
				if t.To.Node.GetName() == "n3" {
					test.alter(t)
				}
			}}.measure(t, fixture.Flat(6)), test.result)
		})
	}
}

// cards returns hosts with gigabit cards, of which n3's has negotiated a tenth of that.
func cards(topOfThird uint32) []*pb.Host {
	hosts := fixture.Flat(5)
	for _, host := range hosts {
		host.Links[0].SpeedMbps, host.Links[0].TopSpeedMbps = 1000, 1000
	}
	hosts[2].Links[0].SpeedMbps, hosts[2].Links[0].TopSpeedMbps = 100, topOfThird
	return hosts
}

func TestSmallerCardIsNoFault(t *testing.T) {
	carrying := func(megabits uint64) world {
		return world{sends: map[string]uint64{"n3": megabits}, receives: map[string]uint64{"n3": megabits}}
	}
	want(t, carrying(94).measure(t, cards(100)), pass)
	want(t, carrying(20).measure(t, cards(100)), fail, "link-slow n3 eth0 BOTH")
	want(t, carrying(94).measure(t, cards(1000)), fail, "link-slow n3 eth0 BOTH")
}

func TestSlowerCardsOfPeersExcuseNoLowRate(t *testing.T) {
	hosts := cards(2500)
	hosts[2].Links[0].SpeedMbps = 2500
	want(t, world{}.measure(t, hosts), pass)

	lagging := func(t evidence.Transfer) {
		if t.To.Node.GetName() == "n3" {
			t.Load.ReceiverBehindPercent = 80
		}
	}
	want(t, world{receives: map[string]uint64{"n3": 200}, alter: lagging}.measure(t, hosts), inconclusive)
}

func TestWarningsWithoutTheFlag(t *testing.T) {
	conclude := func(hosts []*pb.Host, after ...*pb.LinkErrors) *pb.Report {
		report := fixture.Report(hosts, "6443")
		report.Nodes[0].LinkErrors = after
		must(t, diagnose.Conclude(report))
		return report
	}
	want(t, conclude(cards(1000)), pass, "link-slow n3 eth0")
	want(t, conclude(cards(100)), pass)
	want(t, conclude(cards(0)), pass)

	hosts := cards(100)
	hosts[1].Links[0].HalfDuplex = true
	want(t, conclude(hosts), pass, "link-slow n2 eth0")

	hosts = fixture.Flat(3)
	hosts[0].Links[0].Errors = &pb.LinkErrors{Interface: "eth0", Crc: 40}
	want(t, conclude(hosts, &pb.LinkErrors{Interface: "eth0", Crc: 40}), pass)
	want(t, conclude(hosts, &pb.LinkErrors{Interface: "eth0", Crc: 3}), pass)
	want(t, conclude(hosts, &pb.LinkErrors{Interface: "eth0", Crc: 41}), pass, "link-errors n1 eth0")
	want(t, conclude(hosts, &pb.LinkErrors{Interface: "eth0", Crc: 40, Carrier: 1}), pass, "link-errors n1 eth0")
}
