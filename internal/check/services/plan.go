package services

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/netpol"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// fewestCallers tells a backend that is dead from one that a node cannot reach.
	fewestCallers = 3
	// dnsPodsPerNode is how many each node asks, so that the load grows no faster than the nodes.
	dnsPodsPerNode = 2
	// controlPeers is how many other probe pods a pod calls directly, to see whether its network works.
	controlPeers = 2
	// mostFollowUps is how many more backends a node calls directly after a Service has failed it.
	mostFollowUps = 2
)

// asked returns the calls that get a verdict.
func (s *Survey) asked() []Call { return slices.Concat(s.ownCalls(), s.LiveCalls()) }

func (s *Survey) ownCalls() (calls []Call) {
	for _, p := range s.pods {
		calls = append(calls, s.ownCallsOf(p)...)
	}
	return calls
}

// ownCallsOf has each pod call the NodePort of the next node, so that each is tried from outside.
func (s *Survey) ownCallsOf(p *pod) []Call {
	next := cmp.Or(first(s.following(p, 1)), p)
	return slices.Concat(s.own.callsFrom(p, clusterIP), each.AtMost(1, s.local.callsFrom(p, hairpin)), s.nodePortCalls(p, next))
}

func (s *service) callsFrom(p *pod, k kind) []Call {
	return each.Map(s.ports, func(sp servicePort) Call { return Call{from: p, kind: k, addr: s.addr, port: sp.Port} })
}

// nodePortCalls goes to an address for which the node has rules, since kube-proxy can be kept to some.
func (s *Survey) nodePortCalls(from, to *pod) (calls []Call) {
	for _, candidates := range each.GroupBy(s.possibleNodePorts(from, to), func(c Call) port.Port { return c.port }) {
		served := each.Where(candidates.Items, func(c Call) bool { return known(to.translation(c)) })
		calls = append(calls, cmp.Or(first(served), candidates.Items[0]))
	}
	return calls
}

func (s *Survey) possibleNodePorts(from, to *pod) (calls []Call) {
	for _, sp := range each.Where(s.own.ports, func(sp servicePort) bool { return sp.onNodes.Valid() }) {
		for _, addr := range to.nodeAddrs {
			calls = append(calls, Call{from: from, kind: nodePort, addr: addr, port: sp.onNodes, holder: to.name})
		}
	}
	return calls
}

// Unsettled returns the calls to the run's own Services that have not succeeded yet.
func (s *Survey) Unsettled() []Call {
	return each.Where(s.ownCalls(), func(c Call) bool { return !s.succeeded(c) })
}

// MayYetSettle reports whether a call that has failed could do so only because a node is behind.
func (s *Survey) MayYetSettle(c Call) bool {
	near := s.translator(c)
	switch t := near.translation(c); {
	case !c.tried(), s.isProgrammed(c), stops(t):
		return false
	case c.kind == nodePort && len(s.nodePortDenials(c)) > 0:
		return false
	default:
		return s.hasPodNetwork(near, c.port)
	}
}

func (s *Survey) nodePortDenials(c Call) []string {
	caller := netpol.End{Party: netpol.ProbePod, Addr: c.from.addr}
	// The backend sees whichever address the node masquerades with.
	return each.Unique(slices.Concat(netpol.Denying(s.cluster, caller, netpol.End{Addr: c.addr}, c.port),
		netpol.Denying(s.cluster, netpol.End{}, caller, s.podPort(c.port))))
}

// LiveCalls returns those to the API and to DNS.
func (s *Survey) LiveCalls() (calls []Call) {
	for _, p := range s.pods {
		calls = slices.Concat(calls, s.api.callsFrom(p, apiService), s.dns.callsFrom(p, dnsService))
		for _, addr := range each.Where(p.nameServers, func(addr netip.Addr) bool { return addr != s.dns.addr }) {
			calls = append(calls, Call{from: p, kind: nameServer, addr: addr, port: port.UDP(dnsPort)}, Call{from: p, kind: nameServer, addr: addr, port: port.TCP(dnsPort)})
		}
	}
	dnsCallers := max(fewestCallers, dnsPodsPerNode*len(s.pods)/max(len(s.dns.backends), 1))
	return slices.Concat(calls, s.backendCalls(s.api, apiServer, fewestCallers), s.backendCalls(s.dns, dnsPod, dnsCallers))
}

// backendCalls has each backend called from its own node and from the next ones.
func (s *Survey) backendCalls(of *service, k kind, callers int) (calls []Call) {
	for i, b := range of.backends {
		start := cmp.Or(s.byNode[b.node], s.pods[i*len(s.pods)/len(of.backends)])
		for _, p := range append([]*pod{start}, s.following(start, callers-1)...) {
			for _, sp := range each.Where(of.ports, func(sp servicePort) bool { return sp.target.Valid() }) {
				calls = append(calls, Call{from: p, kind: k, addr: b.addr, port: sp.target, holder: b.node})
			}
		}
	}
	return calls
}

// behind returns the Service of a call to the API or to DNS.
func (s *Survey) behind(c Call) *service {
	if c.isTLS() {
		return s.api
	}
	return s.dns
}

// past returns a call to a live Service as it would go straight to one backend.
func (s *Survey) past(c Call, b backend) Call {
	direct := Call{from: c.from, kind: dnsPod, addr: b.addr, port: c.port, holder: b.node}
	if c.isTLS() {
		direct.kind = apiServer
	}
	for _, sp := range s.behind(c).ports {
		if sp.Port == c.port && sp.target.Valid() {
			direct.port = sp.target
		}
	}
	return direct
}

// bypasses returns the direct calls that stand for a call to a live Service.
func (s *Survey) bypasses(c Call) []Call {
	return each.Map(s.behind(c).backends, func(b backend) Call { return s.past(c, b) })
}

// FollowUps returns the further calls to live backends: past each Service that has failed, and to
// the backends that only a node's rules know.
func (s *Survey) FollowUps() (calls []Call) {
	for _, c := range each.Where(s.LiveCalls(), func(c Call) bool { return c.kind == apiService || c.kind == dnsService }) {
		calls = append(calls, each.AtMost(mostFollowUps, s.strays(c))...)
		if s.failed(c) {
			calls = append(calls, each.AtMost(mostFollowUps, each.Where(s.bypasses(c), func(c Call) bool { return c.entry() == nil }))...)
		}
	}
	return calls
}

// troubled returns the calls that have failed, with the follow-ups among them.
func (s *Survey) troubled() []Call {
	failed := each.Where(s.asked(), s.failed)
	for _, c := range failed {
		if c.kind == apiService || c.kind == dnsService {
			failed = append(failed, each.Where(s.bypasses(c), s.failed)...)
		}
	}
	return each.Unique(failed)
}

// Controls returns the calls between probe pods that show whether the pod network is to blame for
// what has failed, and that have not succeeded yet.
func (s *Survey) Controls() (calls []Call) {
	for _, c := range s.troubled() {
		calls = append(calls, s.ring(c.from, c.port)...)
		far := s.byNode[c.holder]
		if far == nil || far == c.from {
			continue
		}
		calls = append(calls, s.between(c.from, far, c.port))
		if c.kind == nodePort {
			calls = append(append(calls, s.ring(far, c.port)...), s.fromItsOwnNode(c))
		}
	}
	return each.Where(each.Unique(calls), func(c Call) bool { return !s.succeeded(c) })
}

func (s *Survey) fromItsOwnNode(c Call) Call {
	c.from = s.byNode[c.holder]
	return c
}

// podPort returns that of the probe pods, in the protocol of another.
func (s *Survey) podPort(like port.Port) port.Port {
	return port.Port{Protocol: like.Protocol, Number: uint16(s.cluster.GetPodPort())}
}

func (s *Survey) between(from, to *pod, like port.Port) Call {
	return Call{from: from, kind: probePod, addr: to.addr, port: s.podPort(like), holder: to.name}
}

func (s *Survey) ring(from *pod, like port.Port) []Call {
	return each.Map(s.following(from, controlPeers), func(to *pod) Call { return s.between(from, to, like) })
}

// hasPodNetwork reports whether a pod has reached another, if there is one.
func (s *Survey) hasPodNetwork(p *pod, like port.Port) bool {
	return len(s.pods) == 1 || slices.ContainsFunc(s.ring(p, like), s.succeeded)
}

// Readings returns what to ask of the nodes' rules, by node: of those that have not been asked, that
// did not have the run's Service then, or that a failure concerns.
func (s *Survey) Readings() map[string]*pb.ReadServiceRulesRequest {
	const mostFlows = 256
	flows, due := map[*pod][]Call{}, map[*pod]bool{}
	for _, p := range s.pods {
		previous := s.pods[(p.index+len(s.pods)-1)%len(s.pods)]
		live := slices.Concat(s.api.callsFrom(p, apiService), s.dns.callsFrom(p, dnsService))
		flows[p] = slices.Concat(s.own.callsFrom(p, clusterIP), s.local.callsFrom(p, hairpin), s.possibleNodePorts(previous, p), live)
		due[p] = p.GetRules() == nil || !s.hasOwnService(p) && hasAnyRules(p) ||
			slices.ContainsFunc(live, func(c Call) bool { return len(s.strays(c)) > 0 })
	}
	for _, c := range s.troubled() {
		for _, p := range []*pod{c.from, s.byNode[c.holder]} {
			if p != nil {
				flows[p], due[p] = append(flows[p], c), true
			}
		}
	}
	requests := map[string]*pb.ReadServiceRulesRequest{}
	for _, p := range each.Where(s.pods, func(p *pod) bool { return due[p] }) {
		requests[p.name] = &pb.ReadServiceRulesRequest{
			Flows: each.Map(each.AtMost(mostFlows, each.Unique(flows[p])), p.flowOf), PodAddress: p.addr.String(), PodMac: p.own.LinkOf(p.addr).GetMac(),
		}
	}
	return requests
}
