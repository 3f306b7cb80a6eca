// Package exchange has one short conversation with a service, as its clients will, and says how
// far it got. It uses no proxy, follows no redirect and shows no credentials.
package exchange

import (
	"cmp"
	"context"
	"crypto/x509"
	"net/netip"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// mostBytes bounds what is read from a service.
	mostBytes = 128 << 10
	// mostBody is enough of a body to take several segments, even of jumbo frames.
	mostBody = 32 << 10
	// smallSegment fits every link, and is not so small that firewalls take it for an attack.
	smallSegment = 536
)

// Request describes an exchange. Only Address and Patience are needed.
type Request struct {
	Speech  pb.Speech
	Address netip.AddrPort
	// VRF names the one that Source is in, if any.
	VRF string
	// ServerName is sent in the TLS handshake and as the HTTP host. The default is the address.
	ServerName string
	// Path is the target of the HTTP request, escaped as in a URL. The default is "/".
	Path string
	// Label, if set, is put in the first connection's TLS hello or user agent. It has at most 16 bytes.
	Label string
	// Roots, if set, verify the certificate, which must be for ServerName or one of Aliases.
	Roots   *x509.CertPool
	Aliases []string
	// Patience bounds each connection. Do makes up to three, one after another.
	Patience time.Duration
	// Attempts may leave out the follow-ups of a connection that fails.
	Attempts pb.Attempts
	// FollowUp, if set, is the account of a first connection. Do then makes only its follow-ups.
	FollowUp *pb.Exchange

	// Source is the address to send from, and SourcePorts are the ports to choose among.
	Source      netip.Addr
	SourcePorts []uint16
	// Segment, if set, is the largest segment to ask for. It leaves the source port to the kernel.
	Segment uint16
	// SmallSegment is the segment size to ask for when full ones seem to get lost.
	SmallSegment uint16
}

func (r Request) serverName() string { return cmp.Or(r.ServerName, r.Address.Addr().String()) }

// Do makes the exchange, with as many connections as the request allows.
func Do(ctx context.Context, r Request) *pb.Exchange {
	if r.FollowUp != nil {
		first := proto.CloneOf(r.FollowUp)
		first.FollowUpDue = false
		return r.followUp(ctx, first)
	}
	first := r.attempt(ctx, r.Segment, (*call).converse)
	switch {
	case !needsFollowUp(first):
		return first
	case r.Attempts == pb.Attempts_ATTEMPTS_UNSPECIFIED:
		return r.followUp(ctx, first)
	default:
		first.FollowUpDue = true
		return first
	}
}

func needsFollowUp(x *pb.Exchange) bool {
	if x.GetStep() <= pb.ExchangeStep_EXCHANGE_STEP_CONNECT {
		return false
	}
	// A request that was acknowledged has arrived, so its reset is no filter's.
	unheard := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_RESET && !x.GetAcknowledged()
	return unheard || x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
}

// followUp changes one thing and tries again, since one connection cannot tell a fault of the
// service from one of the network.
func (r Request) followUp(ctx context.Context, first *pb.Exchange) *pb.Exchange {
	r.Label = ""
	if first.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_RESET {
		first.SilenceTolerated = answered(r.attempt(ctx, r.Segment, (*call).keepSilent))
		return first
	}
	small := cmp.Or(r.SmallSegment, smallSegment)
	if !answered(r.attempt(ctx, small, (*call).converse)) {
		return first
	}
	// The service may have been slow for a moment, and size have nothing to do with it.
	again := r.attempt(ctx, r.Segment, (*call).converse)
	if answered(again) {
		return again
	}
	if again.GetEnd() == first.GetEnd() && again.GetStep() == first.GetStep() || first.GetOutOfOrder() > 0 {
		first.WorksWithSegmentsOf = uint32(small)
	}
	return first
}

func answered(x *pb.Exchange) bool { return x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED }
