package vips

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// faultyBackends finds what fails only some of a balancer's requests. Where all fail, the fault is the endpoint's.
func faultyBackends(c *check.Case, s *scene) (found []*finding.Finding) {
	shares := map[netip.AddrPort]*finding.Finding{}
	for _, b := range s.balancers() {
		v := s.vip(b.front.Addr())
		if !slices.ContainsFunc(b.requests, (*request).good) || v != nil && v.isContested() {
			continue
		}
		rest := each.Where(b.requests, (*request).bad)
		add := func(f *finding.Finding, failed []*request) {
			if len(failed) > 0 {
				f.Visits = b.visitsFailedBy(failed)
			}
			rest = each.Where(rest, func(r *request) bool { return !slices.Contains(failed, r) })
			c, found = c.With(f), append(found, f)
		}
		onBackend := func(n *evidence.Node, f *finding.Finding, failed []*request) {
			f.Where.Node, f.Where.Ports = n.GetName(), []port.Port{b.backPort()}
			add(joining(b.knownFault(c, n), f), failed)
		}

		for _, n := range each.Where(b.met(), b.failsAll) {
			onBackend(n, b.failingBackend(n), b.servedBy(n))
		}
		lost := each.Where(rest, func(r *request) bool { return r.backend == nil && r.manner != badCertificate })
		dead := b.deadBackends(lost)
		for _, n := range dead {
			onBackend(n, b.deadBackend(n, lost), lost)
		}
		for _, n := range each.Where(b.unmet(), func(n *evidence.Node) bool { return !slices.Contains(dead, n) }) {
			if f := b.missingBackend(n); f != nil {
				onBackend(n, f, nil)
			}
		}
		// One slow answer is forgiven, as for any service.
		if slowOnce := len(rest) == 1 && b.recovered[rest[0].caller]; b.notOfCallers(rest) && !slowOnce {
			f := joining(cmp.Or(shares[b.front], b.lossyWay(c, rest)), b.failingShare(rest))
			shares[b.front] = cmp.Or(f.Joins, f)
			add(f, rest)
		}
		for _, odd := range b.oddCertificates() {
			f := b.oddCertificate(odd)
			if f.Harmless {
				odd = nil
			}
			add(f, odd)
		}
	}
	return found
}

// failsAll reports whether a backend failed each request that it got, and the caller cannot be the reason.
func (b *balancer) failsAll(n *evidence.Node) bool {
	got := b.servedBy(n)
	answered := got[0].manner >= foreign && got[0].manner != badCertificate // A caller's clock can fail a certificate.
	return !slices.ContainsFunc(got, (*request).good) && (answered || b.notOfCallers(got) || len(each.Distinct(got, callerOf)) > 1)
}

// handshakes returns the balancer's connections to a node.
func (b *balancer) handshakes(n *evidence.Node) []*pb.Handshakes {
	if len(n.GetSightings().GetHandshakes()) == 0 {
		return nil
	}
	sources, keeps := append(b.sources(), b.front.Addr().String()), len(b.witnessed) == 0 || b.keepsSources()
	return each.Where(n.GetSightings().GetHandshakes(), func(h *pb.Handshakes) bool {
		destination, _ := netip.ParseAddr(h.GetDestination())
		source, _ := netip.ParseAddr(h.GetSource())
		if h.GetPort() != uint32(b.backPort().Number) || n.Host.LinkOf(destination) == nil || b.isFront(n) && destination == b.front.Addr() {
			return false
		}
		return slices.Contains(sources, h.GetSource()) || slices.ContainsFunc(b.Nodes, func(other *evidence.Node) bool {
			return other.Host.LinkOf(source) != nil && (b.isFront(other) || keeps && other != n && b.hasFailed(other))
		})
	})
}

func (b *balancer) hasFailed(caller *evidence.Node) bool {
	return slices.ContainsFunc(b.requests, func(r *request) bool { return r.caller == caller && r.bad() })
}

// failedHandshakes returns the balancer's connections to a node that got no request, if it accepted none.
func (b *balancer) failedHandshakes(n *evidence.Node) []*pb.Handshakes {
	all := b.handshakes(n)
	if len(all) == 0 || !canHear(n) || len(b.servedBy(n)) > 0 || slices.ContainsFunc(all, (*pb.Handshakes).GetAccepted) {
		return nil
	}
	return all
}

// block returns the rule of a node's that stops the balancer, or nil.
func (b *balancer) block(n *evidence.Node) *pb.BackendBlock {
	for _, block := range b.record.GetBlocks() {
		if int(block.GetNode()) < len(b.Nodes) && b.Nodes[block.GetNode()] == n {
			return block
		}
	}
	return nil
}

// deadBackends returns the nodes to which the balancer cannot hand a request.
func (b *balancer) deadBackends(lost []*request) []*evidence.Node {
	pool, witnessed := b.pool(), len(b.witnessed) > 0
	inVain := b.notOfCallers(lost) || witnessed && len(lost) > 0 && !b.keepsSources()
	dead := each.Where(b.Nodes, func(n *evidence.Node) bool {
		// While a cluster is built, health checks keep the requests from backends that are not there yet.
		missed := inVain || witnessed && (pool[n] || b.listens(n))
		return len(b.failedHandshakes(n)) > 0 && missed || pool[n] && b.block(n) != nil
	})
	if unmet := b.unmet(); len(dead) == 0 && len(unmet) == 1 && b.notOfCallers(lost) && b.seesAll() {
		return unmet
	}
	return dead
}

// seesAll reports whether each request that was served was seen on a node.
func (b *balancer) seesAll() bool {
	return !slices.ContainsFunc(b.requests, func(r *request) bool { return r.good() && r.seen == nil })
}

// missingBackend returns a finding on a node that must serve, if chance does not explain why it got no request.
func (b *balancer) missingBackend(n *evidence.Node) *finding.Finding {
	const unlikely = 0.01
	met, pool := b.met(), b.pool()
	if !pool[n] || !b.listens(n) || !b.seesAll() {
		return nil
	}
	// A balancer that keeps each caller to one backend shows nothing by passing one over.
	spreads := slices.ContainsFunc(each.GroupBy(b.witnessed, callerOf), func(of each.Group[*evidence.Node, *request]) bool {
		return len(each.Distinct(of.Items, func(r *request) *evidence.Node { return r.backend })) > 1
	})
	size := float64(len(pool))
	byChance := size * math.Pow(1-1/size, float64(len(b.requests)))
	if inTurn := b.takesTurns(len(met)); spreads && (inTurn || byChance < unlikely) {
		f := b.passedOver(n)
		f.Harmless = !inTurn
		return f
	}
	return nil
}

// takesTurns reports whether the extra requests went round some backends in a fixed order, several times.
func (b *balancer) takesTurns(backends int) bool {
	const fewestTurns, fewestRequests = 3, 10
	extra := each.Where(b.requests, (*request).isExtra)
	for i := backends; i < len(extra); i++ {
		if extra[i].backend != extra[i-backends].backend {
			return false
		}
	}
	return len(extra) >= max(fewestTurns*backends, fewestRequests) && len(each.Distinct(extra, func(r *request) *evidence.Node { return r.backend })) == backends
}

// knownFault returns the earlier finding that has taken a backend out, or nil.
func (b *balancer) knownFault(c *check.Case, n *evidence.Node) *finding.Finding {
	return firstFault(c, func(f *finding.Finding) bool {
		if f.Where.Node != n.GetName() {
			return false
		}
		switch f.Code {
		case finding.NodeMissing, finding.NodeUnreachable:
			return true
		case finding.LinkDown, finding.LinkLoss:
			return len(b.handshakes(n))+len(b.servedBy(n)) == 0
		case finding.FirewallBlock:
			return f.Concerns(b.backPort()) && b.block(n) != nil && slices.Contains(f.Evidence, say.Rule(b.block(n).GetRule())[0])
		case finding.ServiceAbsent, finding.ServiceMisbound, finding.ServiceStalled, finding.TLSInvalid:
			return f.Concerns(b.backPort())
		default:
			return false
		}
	})
}

// lossyWay returns an earlier finding that loses some flows of the balancer's node or of the only caller that failed, or nil.
func (b *balancer) lossyWay(c *check.Case, failed []*request) *finding.Finding {
	callers := each.Distinct(failed, callerOf)
	return firstFault(c, func(f *finding.Finding) bool {
		erratic := f.Code == finding.BondSlaveLoss || f.Code == finding.FlowLoss || f.Code == finding.PacketLoss
		return erratic && !slices.ContainsFunc(failed, func(r *request) bool { return !r.timedOut() }) &&
			slices.ContainsFunc(b.Nodes, func(n *evidence.Node) bool {
				return n.GetName() == f.Where.Node && (b.isFront(n) || len(callers) == 1 && callers[0] == n)
			})
	})
}

// visitsFailedBy returns the visits of every caller that could have met some failures, whether or not it did.
// One that has only failed in another manner has a fault of its own.
func (b *balancer) visitsFailedBy(failed []*request) []finding.Visit {
	exposed, manners := b.succeeded(), each.Set(each.Map(failed, func(r *request) manner { return r.manner }))
	for _, r := range b.requests {
		exposed[r.caller] = exposed[r.caller] || manners[r.manner]
	}
	return keysOf(each.Where(b.visits, func(v visit) bool {
		mine := v.Endpoint == int(b.record.GetEndpoint()) && v.Addr == b.front.Addr()
		return mine && !b.hindered[v.Node] && (exposed[v.Node] || v.GetExchange().GetSpared())
	}))
}
