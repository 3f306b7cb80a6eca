package loss

import (
	"net/netip"
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestARegionHoldsTheWaysThatOfferIt(t *testing.T) {
	var ends []*evidence.Endpoint
	for _, prefix := range []string{"192.0.2.1/25", "192.0.2.2/25", "192.0.2.129/25", "192.0.2.130/24", "198.51.100.1/24"} {
		ends = append(ends, &evidence.Endpoint{Prefix: netip.MustParsePrefix(prefix), Network: prefix[:3],
			Node: &evidence.Node{Node: &pb.Node{Name: prefix}}, Link: new(pb.Link)})
	}
	var paths []evidence.Path
	var regions []region
	for _, from := range ends {
		for _, to := range ends {
			for _, p := range []port.Port{port.TCP(80), port.UDP(80)} {
				if way := (evidence.Path{Source: from, Destination: to, Port: p}); from != to {
					paths, regions = append(paths, way), append(regions, regionsOf(way.Pair(), p)...)
				}
			}
		}
	}
	for _, p := range paths {
		offered := regionsOf(p.Pair(), p.Port)
		for _, r := range regions {
			if got, want := r.holds(p.Pair(), p.Port), slices.Contains(offered, r); got != want {
				t.Fatalf("%+v holds %v: got %t, want %t", r, p, got, want)
			}
		}
	}
}
