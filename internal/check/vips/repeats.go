package vips

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const (
	// enoughRequests is a whole number of turns for 2, 3, 4 or 6 backends.
	enoughRequests = 12
	// fewestExtra is how often a caller that was served asks again once another has failed.
	fewestExtra = 6
	// mostInVain is how many extra requests are made while none is served.
	mostInVain = 3
	// mostTimeouts bounds the wait for a dead backend, and the requests that a hung one is left with.
	mostTimeouts = 3
	// HealthCheck is haproxy's usual interval, and a little.
	HealthCheck  = 2500 * time.Millisecond
	usualAPIPort = 6443
)

// MayBalance reports whether there is a sign, before any request, that an address of an endpoint has nodes
// behind it. listeners is how many nodes listen on its port.
func MayBalance(policy *plan.Policy, target *plan.Target, addr netip.Addr, listeners int) bool {
	return !target.Excused && (isDeclared(policy, target, addr) || listeners > 1 || len(policy.Serving(target.Port)) > 0)
}

func isDeclared(policy *plan.Policy, target *plan.Target, addr netip.Addr) bool {
	// What a live cluster lists as tcp:// is its API servers, one by one.
	ofInventory := target.GetOfCluster() && target.Speech != pb.Speech_SPEECH_UNSPECIFIED
	return target.GetKubernetesApi() || ofInventory || slices.Contains(policy.VIPs(), addr)
}

// WatchedPorts returns the ports on which balancers for some targets are likely to call the nodes.
func WatchedPorts(policy *plan.Policy) []uint32 {
	ports := each.Map(policy.Targets, func(t plan.Target) uint32 { return uint32(t.Port.Number) })
	ports = append(ports, usualAPIPort)
	for _, rule := range policy.Rules {
		for _, r := range rule.Ranges {
			if rule.GetExpect() == pb.Expectation_EXPECTATION_SERVING && r.Len() == 1 && r.Covers(port.TCP(r.First)) {
				ports = append(ports, uint32(r.First))
			}
		}
	}
	return each.AtMost(plan.MostWatchedPorts, each.Unique(ports))
}

// AddRequest enters the first connection of an attempt in a balancer's record.
func AddRequest(record *pb.BalancerRecord, caller *evidence.Node, made *pb.BalancedRequest, attempt *pb.EndpointAttempt) {
	account := proto.CloneOf(attempt.GetExchange())
	if account == nil {
		return
	}
	account.ConnectMicros, account.FirstByteMicros, account.HandshakeMicros, account.ReplyMicros, account.BytesReceived = 0, 0, 0, 0, 0
	account.FollowUpDue = false
	i := slices.IndexFunc(record.GetAccounts(), func(known *pb.Exchange) bool { return proto.Equal(known, account) })
	if i < 0 {
		i, record.Accounts = len(record.GetAccounts()), append(record.Accounts, account)
	}
	hop := attempt.GetHop()
	exit := caller.Host.Link(hop.GetNextHop().GetInterface())
	astray := exit != nil && exit.GetKind() != pb.LinkKind_LINK_KIND_LOOPBACK && (!topology.Running(exit) || caller.Host.Reach(exit) == topology.Internal)
	made.Account = uint32(i)
	made.Hindered = stoppedAtHome(attempt) || CameBack(caller, attempt) || astray || hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
	record.Requests = append(record.Requests, made)
}

// Repeats returns who is to ask a balancer next, one after another, so that each backend is met. The nodes'
// sightings must be up to date. room is how many more connections the service may be given.
func Repeats(ev *evidence.Evidence, policy *plan.Policy, record *pb.BalancerRecord, room int) []*evidence.Node {
	b := readScene(ev, policy).readBalancer(record)
	if b == nil || len(b.requests) == 0 || HasWaitedEnough(record) {
		return nil
	}
	good := each.Where(b.requests, (*request).good)
	if len(good) == 0 {
		return each.AtMost(room, b.retryInVain())
	}
	failures, extra := len(b.requests)-len(good), each.Count(b.requests, (*request).isExtra)
	if failures == 0 && !b.looksBalanced() {
		return nil
	}
	callers := b.selfCalls()
	wanted := enoughRequests - len(b.requests)
	if failures > 0 {
		wanted = max(wanted, fewestExtra-extra)
	}
	if wanted <= 0 && len(callers) == 0 && slices.ContainsFunc(b.unmet(), func(n *evidence.Node) bool { return n.Reached() && len(b.failedHandshakes(n)) == 0 }) {
		wanted = room
	}
	for witness := b.bestCaller(good); len(callers) < wanted; {
		callers = append(callers, witness)
	}
	return each.AtMost(room, callers)
}

// HasWaitedEnough reports whether so many extra requests have timed out that no more are to be made.
func HasWaitedEnough(record *pb.BalancerRecord) bool {
	return each.Count(record.GetRequests(), func(r *pb.BalancedRequest) bool {
		x := record.GetAccounts()[r.GetAccount()]
		return r.GetExtra() && !r.GetHindered() && x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
	}) >= mostTimeouts
}

// retryInVain gives callers that all failed the chance of another backend, since their turns may have
// fallen on one. Waiting for that takes a sign of a balancer.
func (b *balancer) retryInVain() []*evidence.Node {
	last := b.requests[len(b.requests)-1]
	quick := last.manner != unconnected && !last.timedOut()
	spent := each.Count(b.requests, (*request).isExtra) >= mostInVain || each.Count(b.requests, (*request).timedOut) >= mostTimeouts
	if spent || !quick && len(b.recovered) == 0 && !b.looksBalanced() {
		return nil
	}
	return []*evidence.Node{last.caller}
}

func (b *balancer) looksBalanced() bool {
	if isDeclared(b.policy, b.target, b.front.Addr()) || b.vip(b.front.Addr()) != nil || len(b.met()) > 0 {
		return true
	}
	near := b.front.Addr().IsPrivate() || slices.ContainsFunc(b.requests[0].caller.Host.Addresses, func(a topology.Address) bool { return a.Contains(b.front.Addr()) })
	return near && each.Count(b.Nodes, b.listens) > 1
}

// bestCaller prefers one that is neither the balancer nor a backend, whose requests could go another way.
func (b *balancer) bestCaller(good []*request) *evidence.Node {
	callers := each.Distinct(good, callerOf)
	remote := each.Where(callers, func(n *evidence.Node) bool { return !b.isFront(n) })
	plain := each.Where(remote, func(n *evidence.Node) bool { return !b.listens(n) && !b.hindered[n] })
	return slices.Concat(plain, remote, callers)[0]
}

// selfCalls gives each backend that is a caller one turn of all backends, unless the balancer is known to
// call from an address of its own. Only then is a backend's own request like any other.
func (b *balancer) selfCalls() (callers []*evidence.Node) {
	if len(b.witnessed) > 0 && !b.keepsSources() {
		return nil
	}
	met, succeeded := b.met(), b.succeeded()
	backends := each.Where(b.Nodes, func(n *evidence.Node) bool { return b.listens(n) || slices.Contains(met, n) })
	for _, n := range each.Where(backends, func(n *evidence.Node) bool { return succeeded[n] && !b.hindered[n] && !b.isFront(n) }) {
		if !slices.ContainsFunc(b.requests, func(r *request) bool { return r.caller == n && (r.extra || r.backend == n) }) {
			callers = append(callers, slices.Repeat([]*evidence.Node{n}, len(backends))...)
		}
	}
	return callers
}

// Arrival is a balancer's connection, as a node that got no request would get it.
type Arrival struct {
	Node *evidence.Node
	*pb.EndpointArrival
}

// Arrivals returns what to ask the firewalls of the nodes that look like backends and were not met.
func Arrivals(ev *evidence.Evidence, policy *plan.Policy, record *pb.BalancerRecord) (arrivals []Arrival) {
	b := readScene(ev, policy).readBalancer(record)
	if b == nil {
		return nil
	}
	for _, n := range b.Nodes {
		for _, h := range each.AtMost(1, b.failedHandshakes(n)) {
			arrivals = append(arrivals, Arrival{n, &pb.EndpointArrival{Source: h.GetSource(), Address: h.GetDestination(), Port: h.GetPort()}})
		}
	}
	for _, n := range each.Where(b.unmet(), func(n *evidence.Node) bool { return n.Reached() && len(b.failedHandshakes(n)) == 0 }) {
		if own := b.backAddress(n); own.IsValid() && len(b.sources()) > 0 {
			arrivals = append(arrivals, Arrival{n, &pb.EndpointArrival{Source: b.sources()[0], Address: own.String(), Port: uint32(b.backPort().Number)}})
		}
	}
	return arrivals
}

// backAddress returns a node's address on the subnet of the backends that were met.
func (b *balancer) backAddress(n *evidence.Node) netip.Addr {
	for _, r := range b.witnessed {
		theirs, _ := netip.ParseAddr(r.seen.GetDestination())
		for _, a := range n.Host.Addresses {
			if a.Global() && a.Contains(theirs) && b.vip(a.Addr()) == nil {
				return a.Addr()
			}
		}
	}
	return netip.Addr{}
}

// AwaitsHealthCheck reports whether a node that listens has had nothing from the balancer, whose health
// checks would show whether it knows that node.
func AwaitsHealthCheck(ev *evidence.Evidence, policy *plan.Policy, record *pb.BalancerRecord) bool {
	b := readScene(ev, policy).readBalancer(record)
	return b != nil && slices.ContainsFunc(b.unmet(), func(n *evidence.Node) bool { return b.listens(n) && len(b.handshakes(n)) == 0 })
}

// Prune removes from the sightings the handshakes and ports that have nothing to do with the run.
func Prune(ev *evidence.Evidence, policy *plan.Policy) {
	s := readScene(ev, policy)
	balancers := s.balancers()
	kept := map[*pb.Handshakes]bool{}
	ports := WatchedPorts(policy)
	for _, b := range balancers {
		ports = append(ports, each.Distinct(b.witnessed, func(r *request) uint32 { return r.seen.GetPort() })...)
		for _, n := range s.Nodes {
			maps.Copy(kept, each.Set(b.handshakes(n)))
		}
	}
	for _, n := range each.Where(s.Nodes, func(n *evidence.Node) bool { return n.GetSightings() != nil }) {
		n.Sightings.Listening = each.Where(n.GetSightings().GetListening(), func(number uint32) bool { return slices.Contains(ports, number) })
		n.Sightings.Handshakes = each.Where(n.GetSightings().GetHandshakes(), func(h *pb.Handshakes) bool {
			destination, _ := netip.ParseAddr(h.GetDestination())
			return kept[h] || s.vip(destination) != nil && s.ownerOf(h.GetSource()) != nil
		})
	}
}
