package hosts_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func findingsOf(t *testing.T, report *pb.Report) []*pb.Finding {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	return report.GetFindings()
}

func TestWhichClockIsBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		seconds []int
		want    []string
	}{
		"the coordinator is off": {[]int{9000, 9000, 9001}, nil},
		"within the error":       {[]int{0, 0, 3}, nil},
		"one":                    {[]int{60, 0, 60}, []string{"n2: the clock is 60 s behind the others"}},
		"two of five":            {[]int{0, 0, 0, 9, -9}, []string{"n4: the clock is 9 s ahead of the others", "n5: the clock is 9 s behind the others"}},
		"two nodes":              {[]int{0, 9}, []string{"the clock of n2 is 9 s ahead of that of n1"}},
		"a chain":                {[]int{0, 3, 6}, []string{"the clock of n3 is 6 s ahead of that of n1"}},
	} {
		report := fixture.Report(fixture.Flat(len(c.seconds)), "80")
		for i, n := range report.GetNodes() {
			n.Clock = &pb.Clock{Offset: durationpb.New(time.Duration(c.seconds[i]) * time.Second), Uncertainty: durationpb.New(time.Second / 2)}
		}
		if got := each.Map(findingsOf(t, report), (*pb.Finding).GetMessage); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// The limits of these tables are machine-wide, so no lab may lower them.
func TestKernelLimits(t *testing.T) {
	const conntrack, arp = pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK, pb.KernelTableKind_KERNEL_TABLE_KIND_ARP
	const accept, drop = pb.FirewallAction_FIREWALL_ACTION_ACCEPT, pb.FirewallAction_FIREWALL_ACTION_DROP
	for name, c := range map[string]struct {
		table *pb.KernelTable
		rules pb.FirewallAction // for a packet that n1 does not let out, if there is one
		want  []string
	}{
		"room to spare":          {&pb.KernelTable{Kind: conntrack, Entries: 10, Limit: 100}, 0, nil},
		"nearly full":            {&pb.KernelTable{Kind: conntrack, Entries: 95, Limit: 100}, 0, []string{"kernel-limit SEVERITY_WARNING"}},
		"full, and dropping":     {&pb.KernelTable{Kind: conntrack, Entries: 100, Limit: 100}, accept, []string{"kernel-limit SEVERITY_ERROR"}},
		"no room for a MAC":      {&pb.KernelTable{Kind: arp, Entries: 100, Limit: 100}, accept, []string{"kernel-limit SEVERITY_ERROR"}},
		"too small for a mesh":   {&pb.KernelTable{Kind: arp, Entries: 0, Limit: 3}, 0, []string{"kernel-limit SEVERITY_WARNING"}},
		"full, beside a rule":    {&pb.KernelTable{Kind: conntrack, Entries: 100, Limit: 100}, drop, []string{"firewall-block SEVERITY_ERROR", "kernel-limit SEVERITY_WARNING"}},
		"dropping, and not full": {&pb.KernelTable{Kind: conntrack, Entries: 10, Limit: 100}, accept, []string{"firewall-block SEVERITY_ERROR"}},
	} {
		report := fixture.Report(fixture.Flat(5), "80")
		report.Nodes[0].Host.Tables = []*pb.KernelTable{c.table}
		if c.rules != pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED {
			fixture.LoseOnWire(report, 0, 1, 0)
			report.Traces[0].AtSource = &pb.Testimony{Firewall: &pb.FirewallMatch{Action: c.rules}}
		}
		var got []string
		for _, f := range findingsOf(t, report) {
			got = append(got, f.GetCode()+" "+f.GetSeverity().String())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
