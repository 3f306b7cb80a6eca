package services

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	dnsPort         = 53
	mostNameServers = 3 // MAXNS of resolv.h
	// echoFlows finds a backend that works, even if most do not. dnsFlows is how often a program asks.
	echoFlows, dnsFlows = 16, 3
)

// kind is what a call is addressed to.
type kind int

// The kinds, in the order of the report.
const (
	clusterIP kind = iota
	hairpin        // the Service that leads each pod to itself
	nodePort
	apiService
	apiServer
	dnsService
	dnsPod
	nameServer // one in the pod's resolv.conf that is not the DNS Service
	probePod
)

var titles = map[kind]string{
	clusterIP: "ClusterIP", hairpin: "hairpin", nodePort: "NodePort", apiService: "API Service", apiServer: "API servers",
	dnsService: "DNS Service", dnsPod: "DNS pods", nameServer: "pods' name server",
}

// Call is one probe pod's question to one address.
type Call struct {
	from   *pod
	kind   kind
	addr   netip.Addr
	port   port.Port
	holder string // the node that the address is on, if that is known
}

// Node returns the caller's.
func (c Call) Node() string { return c.from.name }

// Socket returns what it is addressed to.
func (c Call) Socket() netip.AddrPort { return netip.AddrPortFrom(c.addr, c.port.Number) }

// IsLive reports whether it goes to a service that is not the run's own.
func (c Call) IsLive() bool { return c.isTLS() || c.isDNS() }

// StaysOnNode reports whether the caller's node answers it, as a cache on each node does.
func (c Call) StaysOnNode() bool {
	mayBeCache := c.kind == nameServer || c.kind == dnsService && !c.from.holdsServices
	return mayBeCache && c.from.node.LinkOf(c.addr) != nil && !known(c.from.translation(c))
}

func (c Call) isTLS() bool { return c.kind == apiService || c.kind == apiServer }
func (c Call) isDNS() bool { return c.kind == dnsService || c.kind == dnsPod || c.kind == nameServer }

func (c Call) protocol() string {
	return strings.TrimPrefix(c.port.Protocol.String(), "PROTOCOL_")
}

func (c Call) title() string { return titles[c.kind] + ", " + c.protocol() }

func (c Call) entry() *pb.ServiceCall {
	address := c.addr.String()
	for _, entry := range c.from.GetCalls() {
		if entry.GetAddress() == address && port.FromProto(entry.GetPort()) == c.port {
			return entry
		}
	}
	return nil
}

func (c Call) result() *pb.CallResult { return c.entry().GetResult() }
func (c Call) end() pb.ExchangeEnd    { return c.result().GetExchange().GetEnd() }
func (c Call) tried() bool            { return c.end() != pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED }
func (c Call) answered() bool         { return c.end() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED }
func (c Call) timedOut() bool         { return c.end() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT }
func (c Call) refused() bool          { return c.end() == pb.ExchangeEnd_EXCHANGE_END_REFUSED }
func (c Call) connected() bool        { return exchanges.Connected(c.result().GetExchange()) }

// Order returns what the pod's agent is told. patience is that of one probe.
func (s *Survey) Order(c Call, patience time.Duration) *pb.CallOrder {
	order := &pb.CallOrder{Address: c.addr.String(), Port: c.port.Proto(), Patience: durationpb.New(3 * patience)}
	switch {
	case c.isTLS():
		order.Flows, order.Question = 1, &pb.CallOrder_Tls{Tls: new(pb.TlsQuestion)}
	case c.isDNS():
		order.Flows, order.Question = dnsFlows, &pb.CallOrder_Dns{Dns: &pb.DnsQuestion{Name: s.apiName(), Ipv6: cmp.Or(s.api.addr, c.from.addr).Is6()}}
	default:
		question := new(pb.EchoQuestion)
		if near := s.passedOver(c); near != nil {
			question.PassOver = new(near.position)
		}
		order.Flows, order.Question, order.Patience = echoFlows, &pb.CallOrder_Echo{Echo: question}, durationpb.New(2*patience)
	}
	return order
}

// apiName is the one name that every cluster's DNS must know.
func (s *Survey) apiName() string {
	return "kubernetes.default.svc." + cmp.Or(s.cluster.GetDns().GetDomain(), "cluster.local")
}

// translator returns the pod of the node that must rewrite a call to a Service.
func (s *Survey) translator(c Call) *pod {
	if c.kind == nodePort {
		return s.byNode[c.holder]
	}
	return c.from
}

// passedOver returns the pod whose answer proves too little, since the call need not have left its node.
func (s *Survey) passedOver(c Call) *pod {
	if len(s.pods) == 1 || c.kind != clusterIP && c.kind != nodePort {
		return nil
	}
	return s.translator(c)
}

// succeeded reports whether a call got the answer that it should.
func (s *Survey) succeeded(c Call) bool {
	result := c.result()
	switch {
	case !c.answered():
		return false
	case c.isDNS() && s.api.addr.IsValid():
		return slices.Contains(result.GetAddresses(), s.api.addr.String())
	case c.isDNS():
		return len(result.GetAddresses()) > 0
	default:
		near := s.passedOver(c)
		return near == nil || near.position != result.GetAnsweredBy()
	}
}

func (s *Survey) failed(c Call) bool { return c.tried() && !s.succeeded(c) }
