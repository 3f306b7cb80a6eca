package diagnose

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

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
		for _, finding := range concluded(t, report).GetFindings() {
			got = append(got, finding.GetCode()+" "+finding.GetSeverity().String())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
