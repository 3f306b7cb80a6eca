package virtual

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// mostConnections is enough for a request from each node of a large cluster.
const mostConnections = 8192

// requests is the connections that have come to the host.
type requests struct {
	handshakes map[client]*handshakes
	clients    []client // in the order of their coming
	seen       []request
	overflowed bool
}

type client struct {
	source  netip.Addr
	service netip.AddrPort
}

type handshakes struct{ accepted, refused bool }

type request struct {
	client
	serial uint32
}

func (rs *requests) hear(s wire.TCPSegment, outgoing bool) {
	from := client{s.Source.Addr(), s.Destination}
	switch answered := rs.handshakes[client{s.Destination.Addr(), s.Source}]; {
	case outgoing && answered != nil:
		answered.accepted = answered.accepted || s.Flags == wire.FlagSYN|wire.FlagACK
		answered.refused = answered.refused || s.Refusal
	case outgoing:
	case len(rs.clients) == mostConnections || len(rs.seen) == mostConnections:
		rs.overflowed = true
	case s.Flags == wire.FlagSYN && rs.handshakes[from] == nil:
		if rs.handshakes == nil {
			rs.handshakes = map[client]*handshakes{}
		}
		rs.handshakes[from], rs.clients = new(handshakes), append(rs.clients, from)
	case s.Serial != 0 && !slices.Contains(rs.seen, request{from, s.Serial}):
		rs.seen = append(rs.seen, request{from, s.Serial})
	}
}

func (rs *requests) report() (counts []*pb.Handshakes, seen []*pb.SeenRequest) {
	for _, c := range rs.clients {
		counts = append(counts, &pb.Handshakes{Source: c.source.String(), Destination: c.service.Addr().String(), Port: uint32(c.service.Port()),
			Accepted: rs.handshakes[c].accepted, Refused: rs.handshakes[c].refused})
	}
	for _, r := range rs.seen {
		seen = append(seen, &pb.SeenRequest{Serial: r.serial, Source: r.source.String(), Destination: r.service.Addr().String(), Port: uint32(r.service.Port())})
	}
	return counts, seen
}
