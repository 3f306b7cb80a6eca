package diagnose

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// visit is one node's attempt on one address of one of the spec's endpoints. It counts as a path.
type visit struct {
	*pb.EndpointAttempt // nil if there was none
	position            int
	target              *plan.Target
	node                *node
	addr                netip.Addr  // invalid if the name gave none
	answer              *nameAnswer // nil if the URL has an address

	verdict pb.Verdict // unspecified for one that does not count
	cause   *cause
	detail  string
}

func (v *visit) connected() bool {
	return v.GetExchange().GetStep() > pb.ExchangeStep_EXCHANGE_STEP_CONNECT || v.ended(pb.ExchangeEnd_EXCHANGE_END_ANSWERED)
}

func (v *visit) ended(end pb.ExchangeEnd) bool { return v.GetExchange().GetEnd() == end }

func (v *visit) socket() netip.AddrPort { return netip.AddrPortFrom(v.addr, v.target.Port.Number) }

func callers(visits []*visit) []*node {
	return each.Distinct(visits, func(v *visit) *node { return v.node })
}

// checkTargets judges every visit, and finds the causes of those that failed.
func checkTargets(d *diagnosis) {
	for i := range d.policy.Targets {
		d.visits = append(d.visits, d.visitsTo(i)...)
	}
	for _, v := range d.visits {
		// Whatever answers at a wrong address is beside the point.
		if v.verdict, v.detail = d.judgeVisit(v); v.answer != nil && v.answer.cause != nil && !v.target.Excused {
			v.verdict, v.cause = pb.Verdict_VERDICT_FAILED, v.answer.cause
			v.cause.Paths++
		}
	}
	d.loopingTargets()
	d.explainVisits(each.Where(d.visits, func(v *visit) bool { return v.verdict == pb.Verdict_VERDICT_FAILED && v.cause == nil }))
	for _, v := range d.visits {
		if v.target.Excused && v.verdict != pb.Verdict_VERDICT_PASSED {
			v.verdict = pb.Verdict_VERDICT_UNSPECIFIED
		}
	}
}

// visitsTo has a visit for each address that a caller should have tried, whether or not it did.
func (d *diagnosis) visitsTo(position int) (visits []*visit) {
	type attempt struct {
		node    *node
		address string
	}
	target, attempts, answers := &d.policy.Targets[position], map[attempt]*pb.EndpointAttempt{}, map[*node]*nameAnswer{}
	for _, check := range each.Where(d.Report.GetEndpointChecks(), func(c *pb.EndpointCheck) bool { return int(c.GetEndpoint()) == position }) {
		for _, n := range d.nodesAt(check.GetNodes()) {
			attempts[attempt{n, check.GetAddress()}] = check.GetAttempt()
		}
	}
	for _, name := range each.Where(d.answers, func(g each.Group[string, *nameAnswer]) bool { return g.Key == target.Host }) {
		for _, a := range name.Items {
			for _, n := range a.nodes {
				answers[n] = a
			}
		}
	}
	for _, n := range each.Where(d.Nodes, func(n *node) bool { return n.Reached() && target.Sources[d.member(n)] }) {
		addrs := []netip.Addr{target.Addr}
		if answers[n] != nil && answers[n].found() {
			addrs = answers[n].addrs
		}
		for _, addr := range addrs {
			visits = append(visits, &visit{EndpointAttempt: attempts[attempt{n, addr.String()}], position: position, target: target, node: n, addr: addr, answer: answers[n]})
		}
	}
	return visits
}

func (d *diagnosis) judgeVisit(v *visit) (verdict pb.Verdict, detail string) {
	x := v.GetExchange()
	switch fault := faultOf(x); {
	case !v.addr.IsValid() && v.answer != nil && v.answer.unasked():
		return pb.Verdict_VERDICT_UNCHECKED, "its name was not looked up: " + v.answer.GetDetail()
	case !v.addr.IsValid() && v.answer != nil:
		return pb.Verdict_VERDICT_FAILED, v.answer.GetDetail()
	case fault == exchangeUnconnected && lacksFamily(v) || fault == exchangeUntried && x != nil && lacksFamily(v):
		return pb.Verdict_VERDICT_UNSPECIFIED, "not needed: the node has no " + pick(v.addr.Is4(), "IPv4", "IPv6")
	case fault == exchangeUnconfirmed || fault == exchangeUntried && x.GetWithheld() != "":
		return pb.Verdict_VERDICT_UNCHECKED, whyWithheld(x)
	case fault == exchangeUntried:
		return pb.Verdict_VERDICT_UNCHECKED, cmp.Or(v.GetSkipped(), x.GetError(), "it was not tried")
	case fault != exchangeSound:
		return pb.Verdict_VERDICT_FAILED, describeExchange(x)
	case v.target.GetCaPem() != "" && x.GetCertificate() == nil:
		return pb.Verdict_VERDICT_UNCHECKED, "it answered with no certificate to verify (" + cmp.Or(x.GetTlsAlert(), x.GetError()) + ")"
	default:
		return pb.Verdict_VERDICT_PASSED, describeExchange(x)
	}
}

// lacksFamily reports whether the node cannot use the address at all, and its programs would take
// the name's other ones.
func lacksFamily(v *visit) bool {
	alike := func(addr netip.Addr) bool { return addr.Is4() == v.addr.Is4() }
	return v.answer != nil && each.Count(v.answer.addrs, alike) < len(v.answer.addrs) &&
		!slices.ContainsFunc(v.node.Host.Addresses, func(a topology.Address) bool {
			return a.Global() && alike(a.Addr()) && v.node.Host.Reach(a.Link) != topology.Internal
		})
}

var endWords = map[pb.ExchangeEnd]string{
	pb.ExchangeEnd_EXCHANGE_END_REFUSED: "refused", pb.ExchangeEnd_EXCHANGE_END_UNREACHABLE: "unreachable",
	pb.ExchangeEnd_EXCHANGE_END_TIMEOUT: "no answer", pb.ExchangeEnd_EXCHANGE_END_RESET: "reset",
	pb.ExchangeEnd_EXCHANGE_END_CLOSED: "closed", pb.ExchangeEnd_EXCHANGE_END_FOREIGN: "another protocol",
}

// describeExchange lists how far it got, as in "TLS 1.3, HTTP 200".
func describeExchange(x *pb.Exchange) string {
	verdict := x.GetCertificate().GetVerdict()
	opened := x.GetStep() > pb.ExchangeStep_EXCHANGE_STEP_CONNECT || x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED
	return strings.Join(each.Where([]string{
		pick(opened && x.GetTlsVersion() == "" && x.GetHttpStatus() == 0, "connected", x.GetTlsVersion()),
		pick(verdict == pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID, "verified", pick(verdict > pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID, "bad certificate", "")),
		pick(x.GetTlsAlert() == "", "", "TLS alert: "+x.GetTlsAlert()),
		pick(x.GetHttpStatus() == 0, endWords[x.GetEnd()], fmt.Sprint("HTTP ", x.GetHttpStatus())),
	}, func(part string) bool { return part != "" }), ", ")
}

// concludeTargets adds the visits to the totals. It needs the causes in their final order.
func (d *diagnosis) concludeTargets(summary *pb.Summary) []*pb.EndpointResult {
	type row struct {
		position               int
		addr                   netip.Addr
		holder, origin, detail string
		verdict                pb.Verdict
		cause                  *cause
	}
	groups := each.GroupBy(d.visits, func(v *visit) row {
		r := row{position: v.position, addr: v.addr, holder: d.holderFor(v), detail: v.detail, verdict: v.verdict, cause: v.cause}
		if v.answer != nil && v.answer.found() {
			r.origin = v.answer.origin()
		}
		return r
	})
	totals := map[pb.Verdict]*uint32{pb.Verdict_VERDICT_PASSED: summary.Passed, pb.Verdict_VERDICT_FAILED: summary.Failed, pb.Verdict_VERDICT_UNCHECKED: summary.Unchecked}
	return each.Map(groups, func(g each.Group[row, *visit]) *pb.EndpointResult {
		r := g.Key
		result := &pb.EndpointResult{
			Endpoint: uint32(r.position), Url: words.Clean(g.Items[0].target.GetUrl()), Address: pick(r.addr.IsValid(), r.addr.String(), ""),
			Holder: r.holder, Origin: words.Clean(r.origin), Nodes: sortedNames(callers(g.Items)), Verdict: r.verdict, Detail: words.Clean(r.detail),
		}
		if total := totals[r.verdict]; total != nil {
			*total += uint32(len(g.Items))
			*summary.Paths += uint32(len(g.Items))
		}
		if r.verdict == pb.Verdict_VERDICT_FAILED {
			result.Finding = new(uint32(slices.Index(d.causes, r.cause)))
		}
		return result
	})
}

// idleTargets returns the endpoints that must answer, and that no node tried. That includes all those
// in a report from a release that did not check them.
func (d *diagnosis) idleTargets() (idle []*pb.ExternalEndpoint) {
	if len(d.policy.Targets) == 0 {
		return each.Where(d.policy.Spec.GetEndpoints(), func(e *pb.ExternalEndpoint) bool { return !e.GetOfCluster() })
	}
	for _, target := range d.policy.Targets {
		if len(target.Sources) == 0 && !target.Excused && d.policy.Only == nil {
			idle = append(idle, target.ExternalEndpoint)
		}
	}
	return idle
}

func (d *diagnosis) targetNotes() (notes []string) {
	for _, idle := range d.idleTargets() {
		notes = append(notes, fmt.Sprintf("The endpoint %s is not checked: %s.", idle.GetUrl(),
			pick(len(d.policy.Targets) == 0, "the release that made this report probed only nodes", "no node is "+strings.Join(idle.GetFrom(), " or "))))
	}
	excused := each.Where(d.visits, func(v *visit) bool { return v.target.Excused && v.verdict != pb.Verdict_VERDICT_PASSED })
	for _, url := range each.Distinct(excused, func(v *visit) string { return v.target.GetUrl() }) {
		notes = append(notes, fmt.Sprintf("The endpoint %s need not answer while no node has joined. Check again once one has.", url))
	}
	unverified := each.Where(d.visits, func(v *visit) bool { return v.target.GetCaPem() == "" && v.GetExchange().GetCertificate() != nil })
	return append(notes, each.Distinct(unverified, d.unverifiedNote)...)
}

func (d *diagnosis) unverifiedNote(v *visit) string {
	c, now := v.GetExchange().GetCertificate(), d.Report.GetStarted().AsTime()
	names := x509.Certificate{DNSNames: c.GetNames(), IPAddresses: each.Map(c.GetAddresses(), net.ParseIP)}
	return fmt.Sprintf("The certificate of %s is not verified, for want of a ca: %s.", v.target.HostPort(), describeCertificate(c)) +
		pick(now.After(c.GetNotAfter().AsTime()), " It has expired.", pick(now.Before(c.GetNotBefore().AsTime()), " It is not valid yet.", "")) +
		pick(names.VerifyHostname(v.target.Host) == nil, "", " It is not for "+v.target.Host+".")
}

// onlyTargetsChecked reports whether paths between nodes were asked for too, and there are none.
func (d *diagnosis) onlyTargetsChecked() bool {
	return len(d.Nodes) > 1 && len(d.policy.Rules) > 0 && len(d.Report.GetRows()) == 0
}
