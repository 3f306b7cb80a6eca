package services

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/netpol"
	"github.com/probemesh/probemesh/internal/model/port"
)

// destination is what several pods call.
type destination struct {
	addr netip.Addr
	port port.Port
}

func destinationOf(c Call) destination { return destination{c.addr, c.port} }

// faultBehind finds what fails a call to a live Service at times, whether or not it has failed this one.
func (j *judge) faultBehind(c Call) verdict {
	p, of := c.from, j.behind(c)
	if c.StaysOnNode() {
		return verdict{}
	}
	if t := p.translation(c); j.failed(c) && j.rulesAreLive && !j.isBypassed(p) && (t.GetState() == absent || t.GetState() == noEndpoints && len(of.backends) > 0) {
		return j.blame(c, rulesMissing, p.name)
	}
	if len(of.backends) > 0 && len(j.deadStrays(c)) > 0 {
		return verdict{cause: cause{kind: rulesMissing, node: p.name}, detail: "may lead to an endpoint that is gone"}
	}
	for _, direct := range each.Where(j.bypasses(c), func(direct Call) bool { return j.mayLeadTo(c, direct.addr) }) {
		if fault := j.faultOfBackend(direct); fault.kind != 0 {
			return verdict{cause: fault, detail: "may lead to an endpoint that fails"}
		}
	}
	onSameNode := func(b backend) bool { return b.node == p.name && j.mayLeadTo(c, b.addr) }
	if c.isDNS() && slices.ContainsFunc(of.backends, onSameNode) && j.bridgeSkipsRules(p) {
		return verdict{cause: cause{kind: bridgedPast, node: p.name}, detail: "may lead to a pod on the same bridge"}
	}
	return verdict{}
}

// deadStrays returns the strays that fail, with no other reason for it.
func (j *judge) deadStrays(c Call) []Call {
	return each.Where(j.strays(c), func(stray Call) bool { return j.failed(stray) && j.excuse(stray, j.denials(stray)) == verdict{} })
}

func (j *judge) denials(c Call) []string {
	to := netpol.End{Addr: c.addr}
	if c.kind == dnsPod {
		to.Party = netpol.DNSPod
	}
	return netpol.Denying(j.cluster, netpol.End{Party: netpol.ProbePod, Addr: c.from.addr}, to, c.port)
}

// faultOfBackend judges by the calls that every run makes to the backend of a direct call.
func (j *judge) faultOfBackend(c Call) cause {
	fault, judged := j.backends[destinationOf(c)]
	if !judged {
		fault = j.examineBackend(c)
		j.backends[destinationOf(c)] = fault
	}
	return fault
}

func (j *judge) examineBackend(c Call) cause {
	calls, of := j.direct[destinationOf(c)], j.behind(c)
	own := cause{node: c.holder, backend: c.addr, subject: of.name}
	if slices.ContainsFunc(calls, func(c Call) bool { return c.answered() && !j.succeeded(c) }) {
		own.kind = backendWrong
		return own
	}
	unhindered := each.Where(calls, func(c Call) bool { return j.failed(c) && j.obstacle(c) == verdict{} })
	switch {
	case len(unhindered) == 0, slices.ContainsFunc(calls, Call.answered), j.hasLeft(c), j.worksOnlyThroughService(c):
		return cause{}
	case c.isTLS() && !slices.ContainsFunc(unhindered, func(c Call) bool { return c.refused() || c.connected() }):
		return cause{kind: backendCutOff, subject: of.name} // Nothing shows that the network delivers.
	default:
		own.kind = backendDead
		return own
	}
}

// throughService returns every pod's call to the Service in front of a backend, by the same protocol.
func (j *judge) throughService(c Call) []Call {
	of := j.behind(c)
	sp := first(each.Where(of.ports, func(sp servicePort) bool { return sp.Protocol == c.port.Protocol }))
	return each.Where(j.direct[destination{of.addr, sp.Port}], func(c Call) bool { return !c.StaysOnNode() })
}

// hasLeft reports whether a backend has been taken out of its Service since the API was asked.
func (j *judge) hasLeft(c Call) bool {
	through := j.throughService(c)
	return len(through) > 0 && !slices.ContainsFunc(through, func(via Call) bool { return j.mayLeadTo(via, c.addr) || !j.succeeded(via) })
}

// worksOnlyThroughService reports whether no backend answers directly, and the Service does all the same.
func (j *judge) worksOnlyThroughService(c Call) bool {
	answers := func(b backend) bool { return slices.ContainsFunc(j.direct[destination{b.addr, c.port}], Call.answered) }
	return !slices.ContainsFunc(j.behind(c).backends, answers) && slices.ContainsFunc(j.throughService(c), j.succeeded)
}

// obstacle returns what stands between a pod and the backend that has not answered it, or the zero verdict.
func (j *judge) obstacle(c Call) verdict {
	far := j.byNode[c.holder]
	if c.connected() {
		if fault := exchanges.FaultOf(c.result().GetExchange()); c.isTLS() && fault.LosesReply() {
			return j.behindFault(j.Nodes()...)
		}
		return verdict{}
	}
	if v := j.excuse(c, j.denials(c)); v != (verdict{}) {
		return v
	}
	if c.kind == dnsPod && far != nil && far != c.from {
		if control := j.between(c.from, far, c.port); !j.succeeded(control) {
			return j.behindPodNetwork(control)
		}
		return cmp.Or(j.blameRule(c, c.from), j.blameRule(c, far))
	}
	// No probe pod has shown the way to this backend, so any fault on it may be the cause.
	if !j.hasPodNetwork(c.from, c.port) {
		if v := j.behindPodNetwork(j.ring(c.from, c.port)...); len(j.denialsAmongProbePods(c)) == 0 {
			return v
		}
	}
	if v := j.blameRule(c, c.from); v != (verdict{}) || c.refused() {
		return v
	}
	return j.behindFault(c.from.name, cmp.Or(c.holder, j.nodeAt(c.addr)))
}

// nodeAt returns the node that has an address, or "".
func (j *judge) nodeAt(addr netip.Addr) string {
	for _, n := range j.cluster.GetNodes() {
		if slices.Contains(n.GetInternalAddresses(), addr.String()) {
			return n.GetName()
		}
	}
	return ""
}

func (j *judge) whyBackend(c Call) verdict {
	if fault := j.faultOfBackend(c); fault.kind != 0 {
		return verdict{cause: fault, detail: j.outcome(c)}
	}
	switch {
	case j.hasLeft(c):
		return needless("it has left the Service")
	case j.worksOnlyThroughService(c) && c.isTLS():
		return needless("only its Service leads to it")
	case j.worksOnlyThroughService(c):
		return unchecked("only its Service answers")
	default:
		return cmp.Or(j.obstacle(c), verdict{cause: cause{kind: backendCutOff, subject: j.behind(c).name}, detail: j.outcome(c)})
	}
}

func (j *judge) whyLiveService(c Call) verdict {
	p, of := c.from, j.behind(c)
	switch {
	case c.isDNS() && j.isUnused(c):
		return needless("the pods use another name server")
	case of.backendsKnown && len(of.backends) == 0:
		return verdict{cause: cause{kind: serviceEmpty, subject: of.name}, detail: "no endpoint is ready"}
	case c.StaysOnNode():
		return j.whyNameServer(c)
	}
	direct := each.Where(j.bypasses(c), Call.tried)
	if failed := each.Where(direct, j.failed); len(failed) > 0 {
		v := j.verdictOn(failed[0])
		if !v.needless {
			return v
		}
	}
	switch t := p.translation(c); {
	case !j.hasPodNetwork(p, c.port) && !slices.ContainsFunc(direct, j.succeeded):
		return j.behindPodNetwork(j.ring(p, c.port)...)
	case stops(t):
		return j.blameRule(c, p)
	case len(direct) == 0:
		return cmp.Or(j.excuse(c, j.denials(j.past(c, backend{}))), j.behindFault(p.name), j.blame(c, notExplained, ""))
	}
	// It may have got a backend that this pod has not called directly.
	for _, other := range each.Where(j.bypasses(c), func(other Call) bool { return !other.tried() }) {
		if failed := each.Where(j.direct[destinationOf(other)], j.failed); len(failed) > 0 {
			return cmp.Or(j.behindFault(other.holder), unchecked("one of its endpoints fails other nodes"))
		}
	}
	if t := p.translation(c); (t.GetState() != present || j.isBypassed(p)) && !c.connected() {
		return j.blame(c, rulesMissing, p.name)
	}
	return j.blame(c, notExplained, "")
}

// isUnused reports whether a pod does not ask the DNS Service, and no name server that it asks has failed.
func (j *judge) isUnused(c Call) bool {
	return len(c.from.nameServers) > 0 && !slices.ContainsFunc(c.from.nameServers, func(addr netip.Addr) bool {
		return addr == c.addr || j.failed(Call{from: c.from, kind: nameServer, addr: addr, port: c.port})
	})
}

// isFallback reports whether a call is to a name server that the pod asks only after another.
func (c Call) isFallback() bool {
	return c.kind == nameServer && c.addr != c.from.nameServers[0]
}

// whyNameServer is for a cache, which fails with the DNS behind it, or an address that a kubelet should not give.
func (j *judge) whyNameServer(c Call) verdict {
	p := c.from
	if v := j.excuse(c, j.denials(c)); v != (verdict{}) && !c.connected() {
		return v
	}
	if heard := c.connected() || c.StaysOnNode() && c.timedOut(); heard {
		if j.dns.backendsKnown && len(j.dns.backends) == 0 {
			return verdict{cause: cause{kind: serviceEmpty, subject: j.dns.name}, detail: j.outcome(c)}
		}
		for _, via := range j.dns.callsFrom(p, dnsService) {
			upstream := j.bypasses(via)
			if !via.StaysOnNode() {
				upstream = append(upstream, via)
			}
			for _, up := range each.Where(upstream, Call.tried) {
				if v := j.verdictOn(up); !v.passed && !v.needless {
					return v
				}
			}
		}
	}
	fault := j.blame(c, nameServerFails, p.name)
	if !j.dns.addr.IsValid() && !c.StaysOnNode() { // No node is to blame for a Service that is gone.
		fault.cause.node, fault.cause.backend = "", c.addr
	}
	if c.connected() {
		return fault
	}
	if !j.hasPodNetwork(p, c.port) {
		return j.behindPodNetwork(j.ring(p, c.port)...)
	}
	return cmp.Or(j.behindFault(p.name), j.blameRule(c, p), fault)
}
