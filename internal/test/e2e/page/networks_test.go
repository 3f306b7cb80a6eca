package page

import (
	"fmt"
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// threeNetworks loses one path in the first network, and in the second two ports of one pair. The third is sound.
func threeNetworks(t *testing.T) *pb.Report {
	t.Helper()
	var hosts []*pb.Host
	for k := 1; k <= 4; k++ {
		hosts = append(hosts, fixture.Host(fmt.Sprint("n", k),
			fixture.NIC("eth0", fmt.Sprintf("192.0.2.%d/24", k)), fixture.NIC("eth1", fmt.Sprintf("198.51.100.%d/24", k)),
			fixture.NIC("eth2", fmt.Sprintf("2001:db8::%d/64", k))))
	}
	report, err := fixture.Run(hosts, &pb.Request{Ports: []string{"2379", "6443"}})
	if err != nil {
		t.Fatal(err)
	}
	report.Request.Spec = &pb.Spec{Networks: []*pb.Network{{Name: "storage", Cidr: "198.51.100.0/24"}}}
	at := func(prefix string) int {
		return slices.IndexFunc(report.GetEndpoints(), func(e *pb.Endpoint) bool { return e.GetPrefix() == prefix })
	}
	fixture.LoseOnWire(report, at("192.0.2.1/24"), at("192.0.2.2/24"), 0)
	fixture.LoseOnWire(report, at("198.51.100.3/24"), at("198.51.100.4/24"), 0)
	fixture.LoseOnWire(report, at("198.51.100.3/24"), at("198.51.100.4/24"), 1)
	return report
}

func TestSeveralNetworks(t *testing.T) {
	g := newGallery(t)
	g.show("the worst opens", threeNetworks(t), func(b browser) {
		b.await(shownNetwork, "storage (eth1)", "198.51.100.0/24", "2 affected")
		b.await("#networks", "eth0", "1 affected")
	})

	g.show("find looks in all", threeNetworks(t), func(b browser) {
		b.find("192.0.2.2")
		b.await(shownNetwork, "192.0.2.0/24")
		b.await("#spoken", "n1 to n2: fail")
		b.find("2001:DB8:0::0004/64")
		b.await(shownNetwork, "2001:db8::/64")
		b.await("#cell", "n4 →")
		b.find("n3")
		b.await("#cell", "n3 →", "2001:db8::3")

		b.find("192.0.2.9")
		b.wantFocusOn("#find:invalid")
	})

	g.replay("two-masters-behind-a-firewall", func(b browser) {
		b.activate(firstFinding)
		b.await("#lit", "1 of its 5 paths lit")
		b.activate("#lit button")
		b.wantFocusOn("#paths")
	})

	g.show("only what is shown counts as lit", threeNetworks(t), func(b browser) {
		b.activate(".finding:last-child h3 button")
		b.await("#lit", "2 paths lit")
		b.focus("#port")
		b.press("6443")
		b.await("#lit", "1 of its 2 paths lit")
		b.activate("#networks button:last-of-type")
		b.await("#lit", "0 of its 2 paths lit")
	})
}
