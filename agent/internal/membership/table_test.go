package membership

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"

	"github.com/hashicorp/memberlist"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func tableOf(name, addr string, others ...netip.Addr) *table {
	return newTable(Config{Name: name, Advertise: netip.MustParseAddrPort(addr + ":9046"), ControlPort: 9047, Addresses: others, Log: slog.New(slog.DiscardHandler)})
}

func (t *table) node() *memberlist.Node {
	return &memberlist.Node{Name: t.name, Addr: t.self.Addr().AsSlice(), Port: t.self.Port(), Meta: t.NodeMeta(memberlist.MetaMaxSize)}
}

func TestTableTellsLeavingFromFailing(t *testing.T) {
	own, leaver, crasher, renamed := tableOf("own", "192.0.2.1"), tableOf("leaver", "192.0.2.2"), tableOf("crasher", "192.0.2.3"), tableOf("old", "192.0.2.4")
	for _, peer := range []*table{own, leaver, crasher, renamed, tableOf("new", "192.0.2.4")} {
		own.NotifyJoin(peer.node())
	}
	leaver.announceLeaving()
	for _, peer := range []*table{leaver, crasher, renamed} {
		own.NotifyLeave(peer.node())
	}
	got := each.Map(own.list(), func(m *pb.Member) string {
		return fmt.Sprint(m.GetName(), m.GetControlAddresses(), m.GetFailed(), m.GetSelf())
	})
	want := []string{"crasher[192.0.2.3:9047] true false", "new[192.0.2.4:9047] false false", "own[192.0.2.1:9047] false true"}
	if !slices.Equal(got, want) || !slices.Equal(own.peers(true), []netip.AddrPort{crasher.self}) {
		t.Errorf("got %q, with %v to rejoin; want %q", got, own.peers(true), want)
	}
}

func TestMetaFitsWhateverTheHostHolds(t *testing.T) {
	addrs := slices.Repeat([]netip.Addr{netip.MustParseAddr("2001:db8::1")}, 1000)
	if size := len(tableOf("own", "192.0.2.1", addrs...).node().Meta); size > memberlist.MetaMaxSize {
		t.Errorf("%d bytes would make memberlist panic", size)
	}
}

func TestWithoutASeedTheRoutedUplinkIsAdvertised(t *testing.T) {
	host := fixture.Host("a",
		fixture.Link(pb.LinkKind_LINK_KIND_BRIDGE, "docker0", "172.17.0.1/16"),
		fixture.NIC("storage", "10.9.0.1/24"),
		fixture.NIC("eth0", "192.0.2.100/32", "2001:db8::1/64", "192.0.2.1/24", "fe80::1/64"),
	)
	host.Routes = []*pb.Route{{Destination: "0.0.0.0/0", NextHops: []*pb.NextHop{{Interface: "eth0", Gateway: "192.0.2.254"}}}}
	if got, want := fmt.Sprint(OwnAddresses(topology.NewHost(host))), "[192.0.2.1 2001:db8::1 192.0.2.100 10.9.0.1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := Advertised(nil, nil); err == nil {
		t.Error("a host with no address advertised one")
	}
}
