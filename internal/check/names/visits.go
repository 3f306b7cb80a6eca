package names

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// visit is one node's attempt on one address of one of the spec's endpoints.
type visit struct {
	finding.Visit
	*pb.EndpointAttempt // nil if there was none
	target              *plan.Target
	answer              *answer // nil if the URL has an address
	loop                string  // why it never left its node, if it was meant to
}

func (v *visit) connected() bool { return exchanges.Connected(v.GetExchange()) }
func (v *visit) refused() bool {
	return v.GetExchange().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED
}
func (v *visit) hasWrongStatus() bool { return v.target.Refutes(v.GetExchange().GetHttpStatus()) }
func (v *visit) host() string         { return v.target.Host }
func (v *visit) service() string      { return v.target.HostPort() }

func (v *visit) socket() netip.AddrPort { return netip.AddrPortFrom(v.Addr, v.target.Port.Number) }

func callers(visits []*visit) []*evidence.Node {
	return each.Distinct(visits, func(v *visit) *evidence.Node { return v.Node })
}

func callerList(visits []*visit) string { return say.Nodes(callers(visits)) }

// placeOf returns the callers and the ports of some visits.
func placeOf(visits []*visit) finding.Place {
	place := among(callers(visits))
	place.Ports = each.Distinct(visits, func(v *visit) port.Port { return v.target.Port })
	return place
}

// due returns the visits that a finding may fail: those to endpoints that must answer by now.
func due(visits []*visit) (keys []finding.Visit) {
	for _, v := range visits {
		if !v.target.Excused {
			keys = append(keys, v.Visit)
		}
	}
	return keys
}

func (d *directory) visits() (visits []*visit) {
	for i := range d.Policy.Targets {
		visits = append(visits, d.visitsTo(i)...)
	}
	return visits
}

// visitsTo has a visit for each address that a caller should have tried, whether or not it did.
func (d *directory) visitsTo(position int) (visits []*visit) {
	target := &d.Policy.Targets[position]
	attempts, answers := d.attemptsOn(position), map[*evidence.Node]*answer{}
	for _, a := range each.Where(d.answers, func(a *answer) bool { return a.name == target.Host }) {
		for _, n := range a.nodes {
			answers[n] = a
		}
	}
	for _, n := range each.Where(d.Nodes, func(n *evidence.Node) bool { return n.Reached() && target.Sources.Has(d.Member(n)) }) {
		addrs := []netip.Addr{target.Addr}
		if answers[n].found() {
			addrs = answers[n].addrs
		}
		for _, addr := range addrs {
			key := finding.Visit{Endpoint: position, Node: n, Addr: addr}
			v := &visit{Visit: key, EndpointAttempt: attempts[key], target: target, answer: answers[n]}
			v.loop = d.whyLoops(v)
			visits = append(visits, v)
		}
	}
	return visits
}

func (d *directory) attemptsOn(position int) map[finding.Visit]*pb.EndpointAttempt {
	attempts := map[finding.Visit]*pb.EndpointAttempt{}
	for _, record := range d.Report.GetEndpointChecks() {
		addr, err := netip.ParseAddr(record.GetAddress())
		if err != nil || int(record.GetEndpoint()) != position {
			continue
		}
		for _, n := range d.nodesAt(record.GetNodes()) {
			attempts[finding.Visit{Endpoint: position, Node: n, Addr: addr}] = record.GetAttempt()
		}
	}
	return attempts
}

// outcome is what a visit shows by itself.
type outcome int

const (
	undecided outcome = iota
	answered
	failed
	needless
)

func (v *visit) outcome() outcome {
	o, _ := v.judge()
	return o
}

func (v *visit) judge() (_ outcome, detail string) {
	x := v.GetExchange()
	fault := exchanges.FaultOf(x)
	unresolved := !v.Addr.IsValid() && v.answer != nil
	couldNotConnect := fault == exchanges.Unconnected || fault == exchanges.Untried && x != nil
	switch {
	case unresolved && v.answer.unasked():
		return undecided, "its name was not looked up: " + v.answer.GetDetail()
	case unresolved:
		return failed, v.answer.GetDetail()
	case couldNotConnect && v.lacksFamily() && v.Addr.Is4():
		return needless, "not needed: the node has no IPv4"
	case couldNotConnect && v.lacksFamily():
		return needless, "not needed: the node has no IPv6"
	case v.hasWrongStatus():
		return failed, exchanges.Describe(x)
	case fault == exchanges.Unconfirmed, fault == exchanges.Untried && x.GetWithheld() != "":
		return undecided, exchanges.WhyWithheld(x)
	case fault == exchanges.Untried:
		return undecided, cmp.Or(v.GetSkipped(), x.GetError(), "it was not tried")
	case fault != exchanges.Sound:
		return failed, exchanges.Describe(x)
	case v.target.GetCaPem() != "" && x.GetCertificate() == nil:
		return undecided, "it answered with no certificate to verify (" + cmp.Or(x.GetTlsAlert(), x.GetError()) + ")"
	case len(v.target.GetStatuses()) > 0 && x.GetHttpStatus() == 0:
		return undecided, "it answered with no status to compare (" + cmp.Or(x.GetTlsAlert(), x.GetError()) + ")"
	default:
		return answered, exchanges.Describe(x)
	}
}

// lacksFamily reports whether the node cannot use the address at all, and its programs would take
// the name's other ones.
func (v *visit) lacksFamily() bool {
	ofOtherFamily := func(addr netip.Addr) bool { return addr.Is4() != v.Addr.Is4() }
	usable := func(a topology.Address) bool {
		return a.Global() && !ofOtherFamily(a.Addr()) && v.Node.Host.Reach(a.Link) != topology.Internal
	}
	return v.answer.found() && slices.ContainsFunc(v.answer.addrs, ofOtherFamily) && !slices.ContainsFunc(v.Node.Host.Addresses, usable)
}

func reportVisits(c *check.Case) []check.Visit {
	if len(c.Policy.Targets) == 0 {
		return nil
	}
	d, lucky := readDirectory(c), map[finding.Visit]bool{}
	for _, f := range each.Where(c.Entries(), func(f *finding.Finding) bool { return f.Code != finding.DNSMismatch }) {
		maps.Copy(lucky, each.Set(f.Visits))
	}
	return each.Map(d.visits(), func(v *visit) check.Visit {
		outcome, detail := v.judge()
		shown := check.Visit{
			Visit: v.Visit, Answer: check.Open(detail), Optional: v.target.Excused || outcome == needless,
			URL: v.target.GetUrl(), Holder: d.holderOf(v), Detail: detail,
		}
		if outcome == answered {
			shown.Answer = check.Proved
		}
		if outcome == answered && lucky[v.Visit] { // It met the sound backend, or the right holder.
			shown.Detail += ", this time"
		}
		if v.answer.found() {
			shown.Origin = v.answer.origin()
		}
		return shown
	})
}
