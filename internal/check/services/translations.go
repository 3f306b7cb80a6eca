package services

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	absent      = pb.TranslationState_TRANSLATION_STATE_ABSENT
	noEndpoints = pb.TranslationState_TRANSLATION_STATE_NO_ENDPOINTS
	present     = pb.TranslationState_TRANSLATION_STATE_PRESENT
)

// flowOf returns a call as it comes in to a pod's node.
func (p *pod) flowOf(c Call) *pb.ServiceFlow {
	source := c.from.addr
	if c.kind == nodePort && c.from != p { // What leaves the pod network is masqueraded, as a rule.
		source = cmp.Or(first(c.from.nodeAddrs), source)
	}
	return &pb.ServiceFlow{Source: source.String(), Address: c.addr.String(), Port: c.port.Proto()}
}

// translation returns what the rules of a pod's node do to a call, or nil if they were not asked.
func (p *pod) translation(c Call) *pb.Translation {
	flow := p.flowOf(c)
	for _, t := range p.GetRules().GetTranslations() {
		if t.GetFlow().GetAddress() == flow.GetAddress() && t.GetFlow().GetSource() == flow.GetSource() && port.FromProto(t.GetFlow().GetPort()) == c.port {
			return t
		}
	}
	return nil
}

func known(t *pb.Translation) bool { return t.GetState() == present || t.GetState() == noEndpoints }

// stops reports whether a rule stops a call to a Service. What befalls one that is not translated is no cause.
func stops(t *pb.Translation) bool { return t.GetState() != absent && evidence.Blocks(t.GetBlock()) }

// hasAnyRules reports whether a node has any Service where it can be read.
func hasAnyRules(p *pod) bool { return slices.ContainsFunc(p.GetRules().GetTranslations(), known) }

// isProgrammed reports whether the rules lead a call to a backend that could prove it.
func (s *Survey) isProgrammed(c Call) bool {
	t, near := s.translator(c).translation(c), s.passedOver(c)
	return t.GetState() == present && (near == nil || !slices.Equal(t.GetBackends(), []string{near.addr.String()}))
}

func (s *Survey) hasOwnService(p *pod) bool {
	return slices.ContainsFunc(s.own.callsFrom(p, clusterIP), s.isProgrammed)
}

// isBypassed reports whether something else handles a node's Services, so that any rules are leftovers.
func (s *Survey) isBypassed(p *pod) bool {
	return slices.ContainsFunc(slices.Concat(s.own.callsFrom(p, clusterIP), s.api.callsFrom(p, apiService)), func(c Call) bool {
		return c.answered() && p.translation(c).GetState() == absent
	})
}

// strays returns direct calls to where a node's rules send a live Service, beside its ready endpoints.
func (s *Survey) strays(c Call) (calls []Call) {
	if !s.behind(c).backendsKnown || s.isBypassed(c.from) {
		return nil
	}
	for _, addr := range parseAddrs(c.from.translation(c).GetBackends()) {
		if s.behind(c).backendAt(addr).addr != addr {
			calls = append(calls, s.past(c, backend{addr: addr}))
		}
	}
	return calls
}

// mayLeadTo reports whether a call to a live Service may get a backend.
func (s *Survey) mayLeadTo(c Call, addr netip.Addr) bool {
	t := c.from.translation(c)
	listed := len(t.GetBackends()) > 0 && !t.GetBackendsOmitted() && !s.isBypassed(c.from)
	return !c.StaysOnNode() && (!listed || slices.Contains(t.GetBackends(), addr.String()))
}

// bridgeSkipsRules reports whether a node translates a pod's call to a neighbour on its bridge, and
// cannot translate the answer back.
func (s *Survey) bridgeSkipsRules(p *pod) bool {
	if !p.GetRules().GetBridge().GetSkipsNetfilter() || s.isBypassed(p) {
		return false
	}
	calls := slices.Concat(s.own.callsFrom(p, clusterIP), s.dns.callsFrom(p, dnsService))
	shown := func(c Call) bool { return c.result().GetStrayAnswerFrom() != "" }
	certain := func(c Call) bool { return p.translation(c).GetState() == present && p.translation(c).GetKeepsSource() }
	return slices.ContainsFunc(calls, shown) || p.talksToNeighborsDirectly() && slices.ContainsFunc(calls, certain)
}

func (p *pod) talksToNeighborsDirectly() bool {
	route := p.own.RouteIn(topology.MainTable, p.addr.Next())
	return len(each.Where(route.GetNextHops(), func(hop *pb.NextHop) bool { return hop.GetGateway() == "" })) > 0
}
