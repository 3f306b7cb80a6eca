package ration

import (
	"net/netip"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

var (
	start  = time.Unix(1e9, 0)
	ports  = []port.Port{port.TCP(22), port.TCP(25), port.TCP(993), port.TCP(5432)}
	server = &evidence.Endpoint{Node: &evidence.Node{Node: new(pb.Node)}}
	client = &evidence.Endpoint{Prefix: netip.MustParsePrefix("192.0.2.1/24")}
)

// ufw is the limit of `ufw limit`, which all its ports share.
func ufw(ages ...time.Duration) []*pb.SourceLimit {
	return []*pb.SourceLimit{{Ports: port.Protos(ports), Allowed: 5, Window: durationpb.New(30 * time.Second), PrefixLength: 32,
		Sources: []*pb.CountedSource{{Address: client.Addr().String(), Ages: each.Map(ages, durationpb.New)}}}}
}

func pathTo(p port.Port) evidence.Path {
	return evidence.Path{Source: client, Destination: server, Port: p}
}

func TestNoSYNTakesTheRoomOfRealClients(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Map(rapid.IntRange(0, 29), func(n int) time.Duration { return time.Duration(n) * time.Second })
		ages := rapid.SliceOfN(seconds, 0, 8).Draw(t, "ages")
		ledger, now, further := NewLedger(), start, map[port.Port]int{}
		ledger.Learn(server.Node, ufw(ages...), now)
		came := each.Map(ages, func(age time.Duration) time.Time { return start.Add(-age) })
		for _, p := range ports {
			path := pathTo(p)
			if due := ledger.Due(path); due.After(now) {
				now = due
			}
			spend := ledger.First
			for attempt := range 4 {
				sent := spend(path, now)
				if sent {
					came, further[p] = append(came, now), further[p]+1
				}
				counting := each.Count(came, func(at time.Time) bool { return now.Sub(at) <= 30*time.Second })
				if attempt == 0 && !sent || sent && counting > 3 || further[p] > MostSYNs {
					t.Fatalf("attempt %d on %s: sent %t, %d count, %d from this run", attempt, p, sent, counting, further[p])
				}
				spend = rapid.SampledFrom([]func(evidence.Path, time.Time) bool{ledger.Again, ledger.Extra}).Draw(t, "spend")
			}
		}
	})
}

func TestAnExtraSYNLeavesRoomForTheNextRun(t *testing.T) {
	for earlier, want := range []bool{true, false} {
		ledger, path := NewLedger(), pathTo(ports[0])
		ledger.Learn(server.Node, ufw(make([]time.Duration, earlier)...), start)
		if !ledger.First(path, start) || ledger.Extra(path, start) != want {
			t.Errorf("after %d earlier connections, want an extra SYN: %t", earlier, want)
		}
	}
}

func TestALimitHoldsForItsOwnFamilyAndSource(t *testing.T) {
	ledger := NewLedger()
	ledger.Learn(server.Node, ufw(0, 0, 0), start)
	for prefix, want := range map[string]bool{"192.0.2.1/24": false, "192.0.2.2/24": true, "2001:db8::1/64": true} {
		path := evidence.Path{Source: &evidence.Endpoint{Prefix: netip.MustParsePrefix(prefix)}, Destination: server, Port: ports[0]}
		if ledger.First(path, start) != want {
			t.Errorf("from %s, want room: %t", prefix, want)
		}
	}
}
