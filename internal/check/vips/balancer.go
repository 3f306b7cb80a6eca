package vips

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// balancer is one address of an endpoint, with the backend of each request to it as far as that is known.
type balancer struct {
	*scene
	record   *pb.BalancerRecord
	target   *plan.Target
	front    netip.AddrPort
	requests []*request // without those that were not tried, or that their caller hindered
	// The callers that have a fault of their own, and those whose follow-up was served.
	hindered, recovered map[*evidence.Node]bool
	witnessed           []*request // those that a backend saw
}

// request is one connection to a balancer.
type request struct {
	*pb.Exchange
	caller  *evidence.Node
	extra   bool
	manner  manner
	backend *evidence.Node  // nil if it is not known
	seen    *pb.SeenRequest // nil if only the certificate tells the backend
}

// manner is how a request went.
type manner int

const (
	served manner = iota
	unconnected
	silent
	hungUp
	foreign
	wrongStatus
	badCertificate
)

func mannerOf(target *plan.Target, x *pb.Exchange) manner {
	switch fault := exchanges.FaultOf(x); {
	case x.GetCertificate().GetVerdict() > pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID:
		return badCertificate
	case target.Refutes(x.GetHttpStatus()):
		return wrongStatus
	case fault == exchanges.Sound:
		return served
	case fault == exchanges.Unconnected:
		return unconnected
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT:
		return silent
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_FOREIGN:
		return foreign
	default:
		return hungUp
	}
}

// Served reports whether an attempt on an endpoint went well.
func Served(target *plan.Target, attempt *pb.EndpointAttempt) bool {
	return exchanges.FaultOf(attempt.GetExchange()) != exchanges.Untried && mannerOf(target, attempt.GetExchange()) == served
}

func (r *request) isExtra() bool { return r.extra }
func (r *request) good() bool    { return r.manner == served }
func (r *request) bad() bool     { return r.manner != served }
func (r *request) timedOut() bool {
	return r.bad() && r.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
}

func callerOf(r *request) *evidence.Node { return r.caller }

func (s *scene) balancers() (all []*balancer) {
	for _, record := range s.Report.GetBalancers() {
		if b := s.readBalancer(record); b != nil {
			all = append(all, b)
		}
	}
	return all
}

// sighting is a request as one node saw it come in.
type sighting struct {
	node *evidence.Node
	*pb.SeenRequest
}

// readBalancer returns nil for a record that fits no endpoint.
func (s *scene) readBalancer(record *pb.BalancerRecord) *balancer {
	addr, err := netip.ParseAddr(record.GetAddress())
	if err != nil || int(record.GetEndpoint()) >= len(s.policy.Targets) {
		return nil
	}
	b := &balancer{scene: s, record: record, target: &s.policy.Targets[record.GetEndpoint()]}
	b.hindered, b.recovered = map[*evidence.Node]bool{}, map[*evidence.Node]bool{}
	b.front = netip.AddrPortFrom(addr, b.target.Port.Number)
	sightings := map[uint32][]sighting{}
	for _, n := range s.Nodes {
		for _, seen := range n.GetSightings().GetRequests() {
			sightings[seen.GetSerial()] = append(sightings[seen.GetSerial()], sighting{n, seen})
		}
	}
	for _, made := range record.GetRequests() {
		if int(made.GetCaller()) >= len(s.Nodes) || int(made.GetAccount()) >= len(record.GetAccounts()) {
			return nil
		}
		r := &request{Exchange: record.GetAccounts()[made.GetAccount()], caller: s.Nodes[made.GetCaller()], extra: made.GetExtra()}
		if made.GetRecovered() {
			b.recovered[r.caller] = true
		}
		if made.GetHindered() {
			b.hindered[r.caller] = true
		} else if exchanges.FaultOf(r.Exchange) != exchanges.Untried {
			last := b.lastStop(sightings[made.GetSerial()])
			r.manner, r.backend, r.seen = mannerOf(b.target, r.Exchange), last.node, last.SeenRequest
			b.requests = append(b.requests, r)
		}
	}
	b.witnessed = each.Where(b.requests, func(r *request) bool { return r.seen != nil })
	b.readCertificates()
	return b
}

// lastStop picks the backend among the nodes that saw a request. Others may be the balancer itself, or a router.
func (b *balancer) lastStop(sightings []sighting) sighting {
	isFrom := func(s sighting, n *evidence.Node) bool {
		source, _ := netip.ParseAddr(s.GetSource())
		return source.IsLoopback() && s.node == n || !source.IsLoopback() && n.Host.LinkOf(source) != nil
	}
	stops := each.Where(sightings, func(s sighting) bool {
		destination, _ := netip.ParseAddr(s.GetDestination())
		if netip.AddrPortFrom(destination, uint16(s.GetPort())) == b.front { // as in direct server return
			return !b.isFront(s.node) && slices.Contains(s.node.GetSightings().GetListening(), s.GetPort())
		}
		return s.node.Host.LinkOf(destination) != nil
	})
	for _, s := range stops {
		if !slices.ContainsFunc(stops, func(next sighting) bool { return next != s && isFrom(next, s.node) && !isFrom(s, next.node) }) {
			return s
		}
	}
	if len(stops) > 0 {
		return stops[len(stops)-1]
	}
	return sighting{}
}

// isFront reports whether a node has the balancer's address on a card.
func (b *balancer) isFront(n *evidence.Node) bool {
	if v := b.vip(b.front.Addr()); v != nil {
		return v.viewFrom(n).holds()
	}
	return hasOnCard(n.Host, b.front.Addr())
}

// readCertificates takes a certificate for a backend's if there are several, and it names one node alone.
func (b *balancer) readCertificates() {
	certified := each.Where(b.requests, func(r *request) bool { return r.GetCertificate() != nil })
	groups := each.GroupBy(certified, func(r *request) string { return r.GetCertificate().GetFingerprint() })
	if len(groups) < 2 {
		return
	}
	for _, same := range groups {
		named := each.Where(b.Nodes, func(n *evidence.Node) bool { return b.isNamed(n, same.Items[0].GetCertificate()) })
		for _, r := range same.Items {
			if r.backend == nil && len(named) == 1 {
				r.backend = named[0]
			}
		}
	}
}

func (b *balancer) isNamed(n *evidence.Node, certificate *pb.Certificate) bool {
	byName := slices.ContainsFunc(certificate.GetNames(), func(name string) bool {
		short, _, _ := strings.Cut(name, ".")
		return name != b.target.Host && (strings.EqualFold(name, n.GetName()) || strings.EqualFold(short, n.GetName()))
	})
	return byName || slices.ContainsFunc(certificate.GetAddresses(), func(text string) bool {
		addr, _ := netip.ParseAddr(text)
		return addr != b.front.Addr() && n.Host.LinkOf(addr) != nil && b.ownerOf(text) == n
	})
}

// met returns the backends that got a request, in the order of the nodes.
func (b *balancer) met() []*evidence.Node {
	got := each.Set(each.Map(b.requests, func(r *request) *evidence.Node { return r.backend }))
	return each.Where(b.Nodes, func(n *evidence.Node) bool { return got[n] })
}

func (b *balancer) servedBy(n *evidence.Node) []*request {
	return each.Where(b.requests, func(r *request) bool { return r.backend == n })
}

// backPort returns the port of the backends, which is taken for the balancer's until one is seen.
func (b *balancer) backPort() port.Port {
	if len(b.witnessed) > 0 {
		return port.TCP(uint16(b.witnessed[0].seen.GetPort()))
	}
	return b.target.Port
}

func (b *balancer) listens(n *evidence.Node) bool {
	return slices.Contains(n.GetSightings().GetListening(), uint32(b.backPort().Number))
}

// pool returns the nodes that a rule wants serving beside the backends that were met.
func (b *balancer) pool() map[*evidence.Node]bool {
	pool, met := map[*evidence.Node]bool{}, b.met()
	for _, serving := range b.policy.Serving(b.backPort()) {
		serves := func(n *evidence.Node) bool { return serving.Has(b.policy.Member(n.GetName())) }
		// A rule for many more nodes than the balancer uses is about something else.
		if len(met) > 0 && each.Count(met, serves) == len(met) && 2*len(met) >= serving.Len() {
			for _, n := range each.Where(b.Nodes, serves) {
				pool[n] = true
			}
		}
	}
	return pool
}

// unmet returns the nodes that look like backends, and got no request although they would have seen one.
func (b *balancer) unmet() []*evidence.Node {
	pool, met := b.pool(), b.met()
	if len(b.witnessed) == 0 {
		return nil
	}
	return each.Where(b.Nodes, func(n *evidence.Node) bool {
		return (pool[n] || b.listens(n)) && !slices.Contains(met, n) && (canHear(n) || !n.Reached())
	})
}

// keepsSources reports whether backends were seen to get the caller's own address.
func (b *balancer) keepsSources() bool {
	return slices.ContainsFunc(b.witnessed, func(r *request) bool {
		source, _ := netip.ParseAddr(r.seen.GetSource())
		return !b.isFront(r.caller) && r.caller.Host.LinkOf(source) != nil
	})
}

// sources returns the addresses from which the balancer was seen to call other machines.
func (b *balancer) sources() []string {
	remote := each.Where(b.witnessed, func(r *request) bool {
		source, _ := netip.ParseAddr(r.seen.GetSource())
		return r.backend.Host.LinkOf(source) == nil
	})
	return each.Distinct(remote, func(r *request) string { return r.seen.GetSource() })
}

// succeeded returns the callers that were served at least once.
func (b *balancer) succeeded() map[*evidence.Node]bool {
	succeeded := each.Set(each.Map(each.Where(b.requests, (*request).good), callerOf))
	maps.Copy(succeeded, b.recovered)
	return succeeded
}

// notOfCallers reports whether some failures were met by a caller that was also served.
func (b *balancer) notOfCallers(failed []*request) bool {
	succeeded := b.succeeded()
	return slices.ContainsFunc(failed, func(r *request) bool { return succeeded[r.caller] })
}
