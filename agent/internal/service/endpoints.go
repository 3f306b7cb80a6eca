package service

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/probemesh/probemesh/agent/internal/exchange"
	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/guard"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	mostEndpointOrders = 1024
	// ephemeralPort stands for a caller's, and is in the ranges of both Linux and IANA.
	ephemeralPort = 55555
)

// CheckEndpoints implements pb.AgentServiceServer.
func (a *Agent) CheckEndpoints(ctx context.Context, request *pb.CheckEndpointsRequest) (*pb.CheckEndpointsResponse, error) {
	calls, err := parseEndpointOrders(wire.Mark(request.GetRun()), request.GetOrders())
	if err != nil {
		return nil, err
	}
	arrivals, err := parseArrivals(request.GetArrivals())
	if err != nil {
		return nil, err
	}
	leave, err := a.shared().admit()
	if err != nil {
		return nil, err
	}
	defer leave()
	a.Log.Info("check endpoints", "run", fmt.Sprintf("%016x", request.GetRun()),
		"addresses", each.Map(calls, func(call exchange.Request) string { return call.Address.String() }))

	attempts := make([]*pb.EndpointAttempt, len(calls))
	pace, sockets := probe.NewPace(request.GetRate(), a.shared().pace), a.shared().sockets
	var calling errgroup.Group
	hairpins := newHairpinWatch(calls)
	for i, call := range calls {
		if attempts[i] = (&pb.EndpointAttempt{Skipped: a.whyForbidden(call.Address.Addr(), port.TCP(call.Address.Port()))}); attempts[i].GetSkipped() != "" {
			continue
		}
		if !pace.Await(ctx) || sockets.Acquire(ctx, 1) != nil {
			break
		}
		calling.Go(func() error {
			defer sockets.Release(1)
			defer hairpins.startIfSlow(call).Stop()
			attempts[i].Exchange = exchange.Do(ctx, call)
			return nil
		})
	}
	_ = calling.Wait()
	cameBack := hairpins.finish()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for i, attempt := range attempts {
		if to, seen := cameBack[calls[i].Address]; seen && attempt.GetExchange().GetConnectMicros() == 0 {
			attempt.CameBackTo = to.String()
		}
	}
	response := &pb.CheckEndpointsResponse{Attempts: attempts}
	return response, internal(a.examineConnections(calls, arrivals, response))
}

func parseEndpointOrders(mark wire.Mark, orders []*pb.EndpointOrder) ([]exchange.Request, error) {
	if len(orders) > mostEndpointOrders {
		return nil, invalid("%d addresses of endpoints are more than the limit of %d", len(orders), mostEndpointOrders)
	}
	calls := make([]exchange.Request, len(orders))
	for i, order := range orders {
		addr, err := parseAddr(order.GetAddress())
		if err != nil {
			return nil, err
		}
		target := port.FromProto(&pb.Port{Protocol: pb.Protocol_PROTOCOL_TCP, Number: order.GetPort()})
		if !target.Valid() || bounded(order.GetPatience()) == 0 {
			return nil, invalid("the order for %s needs a port and a patience", addr)
		}
		calls[i] = exchange.Request{Speech: order.GetSpeech(), Address: netip.AddrPortFrom(addr, target.Number),
			ServerName: order.GetServerName(), Path: order.GetPath(), Patience: bounded(order.GetPatience()),
			Attempts: order.GetAttempts(), FollowUp: order.GetFollowUp()}
		if order.GetSerial() != 0 {
			calls[i].Label = mark.Label(order.GetSerial())
		}
		if order.GetCaPem() != "" {
			if calls[i].Roots = x509.NewCertPool(); !calls[i].Roots.AppendCertsFromPEM([]byte(order.GetCaPem())) {
				return nil, invalid("the authority for %s holds no certificate", addr)
			}
		}
	}
	return calls, nil
}

func parseArrivals(arrivals []*pb.EndpointArrival) ([]firewall.Packet, error) {
	packets := make([]firewall.Packet, len(arrivals))
	for i, arrival := range arrivals {
		source, err := parseAddr(arrival.GetSource())
		if err != nil {
			return nil, err
		}
		addr, err := parseAddr(arrival.GetAddress())
		if err != nil {
			return nil, err
		}
		target := port.FromProto(&pb.Port{Protocol: pb.Protocol_PROTOCOL_TCP, Number: arrival.GetPort()})
		if !target.Valid() {
			return nil, invalid("the arrival at %s needs a port", addr)
		}
		packets[i] = firewall.Packet{Direction: firewall.Inbound, Protocol: pb.Protocol_PROTOCOL_TCP,
			Source: netip.AddrPortFrom(source, ephemeralPort), Destination: netip.AddrPortFrom(addr, target.Number)}
	}
	return packets, nil
}

func (a *Agent) whyForbidden(addr netip.Addr, p port.Port) string {
	switch {
	case !(guard.Policy{}).AllowsAddr(addr):
		return "no agent probes a cloud metadata address, or one that is not unicast"
	case !a.Policy.Allows(addr, p):
		return "the agent may not probe it; see its --allow-cidr and --allow-port"
	default:
		return ""
	}
}

// examineConnections adds what the host's own routes and rules do to each connection.
func (a *Agent) examineConnections(calls []exchange.Request, arrivals []firewall.Packet, response *pb.CheckEndpointsResponse) error {
	self, router, err := openRouter()
	if err != nil {
		return err
	}
	defer router.Close()
	if err := router.ReadNeighbors(); err != nil {
		return err
	}
	ruleset := a.rules.OnDemand()
	defer ruleset.Close()
	predict := func(packet firewall.Packet, hop *pb.Hop) *pb.FirewallMatch {
		rules, err := ruleset.Get()
		if err != nil {
			return nil
		}
		for _, link := range slices.Backward(self.Stack(self.Link(hop.GetNextHop().GetInterface())).Links) {
			packet.Devices = append(packet.Devices, deviceOf(link))
		}
		return rules.Predict(packet)
	}
	for _, packet := range arrivals {
		var match *pb.FirewallMatch
		back, _ := router.Hop(packet.Destination.Addr(), packet.Source.Addr())
		if back.GetNextHop() != nil {
			match = predict(packet, back)
		}
		response.Arrivals = append(response.Arrivals, cmp.Or(match, new(pb.FirewallMatch)))
		response.WaysBack = append(response.WaysBack, cmp.Or(back, new(pb.Hop)))
	}
	for i, attempt := range response.GetAttempts() {
		if attempt.GetExchange() == nil {
			continue
		}
		destination := calls[i].Address
		hop, _ := router.Hop(netip.Addr{}, destination.Addr()) // No hop is no evidence.
		connected := attempt.GetExchange().GetConnectMicros() > 0
		if !connected {
			attempt.Hop = hop
		}
		source, routed := sourceFor(destination)
		if !routed {
			continue
		}
		if !connected {
			attempt.Source = source.Addr().String()
		}
		packet := firewall.Packet{Direction: firewall.Outbound, Protocol: pb.Protocol_PROTOCOL_TCP, Source: source, Destination: destination}
		if attempt.Firewall = predict(packet, hop); attempt.GetFirewall() == nil && attempt.GetExchange().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT && !connected {
			packet.Direction, packet.Source, packet.Destination, packet.Answer = firewall.Inbound, destination, source, pb.AnswerKind_ANSWER_KIND_ACCEPT
			attempt.Firewall = predict(packet, hop)
			attempt.FirewallInbound = attempt.GetFirewall() != nil
		}
		if targets := attempt.GetFirewall().GetRedirectedTo(); len(targets) > 0 && !connected {
			rules, _ := ruleset.Get() // It has named a rule.
			packet.Devices = devicesOn(self, hop)
			attempt.StraySource = straySource(self, router, rules, packet, targets[0])
		}
	}
	return nil
}

// sourceFor returns an address and a port that the kernel would pick. Connecting a UDP socket sends nothing.
func sourceFor(destination netip.AddrPort) (source netip.AddrPort, routed bool) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(destination))
	if err != nil {
		return source, false
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort(), true
}
