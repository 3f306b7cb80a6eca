package pace

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

const (
	arp       = pb.KernelTableKind_KERNEL_TABLE_KIND_ARP
	ndisc     = pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC
	conntrack = pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK
)

// mesh returns hosts on one subnet that each have the table, and probe ten ports of the first few.
func mesh(t rapid.TB, hosts, targets int, table *pb.KernelTable) *evidence.Evidence {
	t.Helper()
	described := fixture.Flat(hosts)
	for _, host := range described {
		host.Tables = []*pb.KernelTable{table}
	}
	report := fixture.Report(described, "2379-2388/tcp")
	for _, row := range report.GetRows() {
		var kept spans.Set
		for position := range uint32(targets) {
			if position != row.GetSource() {
				kept.Add(position)
			}
		}
		row.Destinations = kept
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

// contact is a node's probes to or from a peer.
type contact struct {
	at       time.Duration
	peer     uint32
	received bool
}

// replay is the slow and obvious sweep. It returns each node's contacts in order of time.
func replay(ev *evidence.Evidence, pacing *pb.Pacing) [][]contact {
	contacts := make([][]contact, len(ev.Nodes))
	for _, row := range ev.Report.GetRows() {
		source, all := row.GetSource(), slices.Collect(spans.Set(row.GetDestinations()).All())
		first, _ := slices.BinarySearch(all, source)
		for turn, destination := range slices.Concat(all[first:], all[:first]) {
			at := Start(pacing, int(source)) + time.Duration(turn)*max(pacing.GetStride().AsDuration(), time.Millisecond)
			contacts[source] = append(contacts[source], contact{at, destination, false})
			contacts[destination] = append(contacts[destination], contact{at, source, true})
		}
	}
	for _, own := range contacts {
		slices.SortFunc(own, func(a, b contact) int { return int(a.at - b.at) })
	}
	return contacts
}

// fullest returns the most entries that contacts hold at a time.
func fullest(contacts []contact, l *load, ports []port.Port) (most int) {
	oldest, peers := 0, map[uint32]int{}
	for i, c := range contacts {
		for peers[c.peer]++; c.at-contacts[oldest].at > l.hold; oldest++ {
			if peers[contacts[oldest].peer]--; peers[contacts[oldest].peer] == 0 {
				delete(peers, contacts[oldest].peer)
			}
		}
		if l.tracksConnections() {
			most = max(most, (i+1-oldest)*len(ports))
		} else {
			most = max(most, len(peers))
		}
	}
	return most
}

func wantWithinRoom(t rapid.TB, ev *evidence.Evidence, table *pb.KernelTable) *pb.Pacing {
	t.Helper()
	pacing, l, ports := For(ev, ev.Report.GetRows()), newLoad(nil, table), port.FromProtos(ev.Report.GetRows()[0].GetPorts())
	for node, contacts := range replay(ev, pacing) {
		if held := fullest(contacts, l, ports); held > l.room {
			t.Fatalf("with the pacing %v, node %d holds %d entries and has room for %d", pacing, node, held, l.room)
		}
	}
	return pacing
}

func TestNoTableOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.IntRange(2, 80).Draw(t, "hosts")
		targets := hosts
		if rapid.Bool().Draw(t, "only a few are probed") {
			targets = rapid.IntRange(1, hosts).Draw(t, "targets")
		}
		table := &pb.KernelTable{Kind: arp, Limit: rapid.Uint32Range(48, 100).Draw(t, "limit")}
		if rapid.Bool().Draw(t, "conntrack") {
			table.Kind, table.Limit = conntrack, 32*table.GetLimit()
		}
		table.Entries = rapid.Uint32Range(1, table.GetLimit()*2/3).Draw(t, "entries")
		wantWithinRoom(t, mesh(t, hosts, targets, table), table)
	})
}

func TestAThousandNeighbours(t *testing.T) {
	table := &pb.KernelTable{Kind: arp, Entries: 100, Limit: 1024}
	for targets, longest := range map[int]time.Duration{1000: 125 * time.Second, 3: 80 * time.Second} {
		pacing := wantWithinRoom(t, mesh(t, 1000, targets, table), table)
		if pacing.GetSweep().AsDuration() > longest || pacing.GetNode() != "n1" || pacing.GetTable().GetKind() != arp {
			t.Errorf("%d targets: want n1's ARP table to take up to %v, got %v", targets, longest, pacing)
		}
	}
}

func TestNoNeedlessWait(t *testing.T) {
	for name, c := range map[string]struct {
		hosts int
		table *pb.KernelTable
	}{
		"default ARP table":            {250, &pb.KernelTable{Kind: arp, Entries: 5, Limit: 1024}},
		"after another run":            {250, &pb.KernelTable{Kind: arp, Entries: 1000, Limit: 1024}},
		"default tracking":             {250, &pb.KernelTable{Kind: conntrack, Entries: 20_000, Limit: 65_536}},
		"the other family's table":     {100, &pb.KernelTable{Kind: ndisc, Entries: 5, Limit: 64}},
		"a host that tracks nothing":   {100, &pb.KernelTable{Kind: conntrack, Limit: 64}},
		"a full table, to be reported": {100, &pb.KernelTable{Kind: conntrack, Entries: 64, Limit: 64}},
	} {
		ev := mesh(t, c.hosts, c.hosts, c.table)
		if pacing := For(ev, ev.Report.GetRows()); pacing != nil {
			t.Errorf("%s: got %v", name, pacing)
		}
	}
}

func TestACrowdIsSpreadOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ev := mesh(t, rapid.IntRange(3, 60).Draw(t, "hosts"), rapid.IntRange(1, 3).Draw(t, "targets"), new(pb.KernelTable))
		pacing := For(ev, ev.Report.GetRows())
		for node, contacts := range replay(ev, pacing) {
			contacts = slices.DeleteFunc(contacts, func(c contact) bool { return !c.received })
			for i := crowd; i < len(contacts); i++ {
				if contacts[i].at-contacts[i-crowd].at < crowdGap {
					t.Fatalf("with the pacing %v, node %d is probed by more than %d at once", pacing, node, crowd)
				}
			}
		}
	})
}
