package services

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/netpol"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// causeKind is a way in which calls fail.
type causeKind int

const (
	rulesMissing causeKind = iota + 1 // or out of date
	bridgedPast                       // A bridge carries answers past the rules.
	noHairpin
	firewallRule
	nodePortLost
	serviceEmpty
	backendDead
	backendWrong
	backendCutOff
	nameServerFails
	notExplained
)

// cause is equal for the calls that one finding fails.
type cause struct {
	kind    causeKind
	node    string
	backend netip.Addr
	subject string // the Service, or the firewall's rule
}

// verdict is what becomes of a call. One that has neither passed nor failed is unchecked, or needless.
type verdict struct {
	passed, needless bool
	cause            cause
	detail           string
}

func (v verdict) failed() bool { return v.cause.kind != 0 }

func unchecked(format string, args ...any) verdict {
	return verdict{detail: fmt.Sprintf(format, args...)}
}
func needless(why string) verdict { return verdict{needless: true, detail: why} }

// judge gives each call its verdict.
type judge struct {
	*Survey
	c *check.Case
	// earlier is the faults of the underlay and the pod network, by the nodes that they may concern.
	earlier map[string]*finding.Finding
	// policed says, by node, what policy has stopped probes of the pod network there.
	policed map[string]string
	// rulesAreLive says that some node has taken up the run's Service in rules that can be read.
	rulesAreLive bool
	direct       map[destination][]Call // the calls that were asked, to each backend and to each live Service
	verdicts     map[Call]verdict
	backends     map[destination]cause
	stopped      map[cause]Call // a call that each rule of a firewall stops
}

func newJudge(c *check.Case) *judge {
	s := NewSurvey(c.Report)
	if s == nil {
		return nil
	}
	j := &judge{
		Survey: s, c: c, policed: pods.Policed(c), earlier: map[string]*finding.Finding{}, rulesAreLive: slices.ContainsFunc(s.pods, s.hasOwnService),
		direct: each.Index(s.LiveCalls(), destinationOf), verdicts: map[Call]verdict{}, backends: map[destination]cause{}, stopped: map[cause]Call{},
	}
	for _, f := range slices.Backward(each.Where(c.Faults(), mayLosePackets)) {
		for _, node := range nodesOf(f) {
			j.earlier[node] = f
		}
	}
	return j
}

// mayLosePackets leaves out this check's own findings, too.
func mayLosePackets(f *finding.Finding) bool {
	harmless := []finding.Code{finding.ServiceRules, finding.ClockSkew, finding.DNSMismatch, finding.DNSFailure, finding.Latency, finding.TLSInvalid, finding.Unexplained}
	return len(f.Visits) == 0 && !slices.Contains(harmless, f.Code)
}

func nodesOf(f *finding.Finding) []string {
	if f.Where.Node != "" {
		return []string{f.Where.Node}
	}
	nodes := slices.Clone(f.Where.Peers)
	for _, p := range f.Claims {
		nodes = append(nodes, p.Source.Node.GetName(), p.Destination.Node.GetName())
	}
	return nodes
}

func (j *judge) verdictOn(c Call) verdict {
	v, judged := j.verdicts[c]
	if !judged {
		v = j.decide(c)
		j.verdicts[c] = v
	}
	return v
}

func (j *judge) decide(c Call) verdict {
	if c.kind == apiService || c.kind == dnsService {
		if v := j.faultBehind(c); v.failed() {
			return v
		}
	}
	switch x := c.result().GetExchange(); {
	case c.result().GetForbidden() && c.isFallback():
		return needless(c.result().GetSkipped())
	case x.GetWithheld() != "" && (!c.tried() || x.GetFollowUpDue()):
		return unchecked("%s", exchanges.WhyWithheld(x))
	case !c.tried():
		return unchecked("%s", cmp.Or(c.result().GetSkipped(), x.GetError(), "it was not tried"))
	case c.kind == hairpin && c.answered() && c.result().GetAnsweredBy() != c.from.position:
		return needless("another pod answered, since internalTrafficPolicy is ignored")
	case j.succeeded(c):
		return verdict{passed: true, detail: j.outcome(c)}
	}
	switch c.kind {
	case clusterIP:
		return j.whyClusterIP(c)
	case hairpin:
		return j.whyHairpin(c)
	case nodePort:
		return j.whyNodePort(c)
	case apiService, dnsService:
		return j.whyLiveService(c)
	case nameServer:
		return j.whyNameServer(c)
	default:
		return j.whyBackend(c)
	}
}

func (j *judge) blame(c Call, kind causeKind, node string) verdict {
	return verdict{cause: cause{kind: kind, node: node}, detail: j.outcome(c)}
}

// blameRule returns the zero verdict if the rules of a pod's node let the call through.
func (j *judge) blameRule(c Call, on *pod) verdict {
	if on == nil {
		return verdict{}
	}
	match := on.translation(c).GetBlock()
	_, managed := say.Keeper(match)
	switch ofKubeProxy := match.GetManager() == pb.FirewallManager_FIREWALL_MANAGER_KUBE_PROXY; {
	case !evidence.Blocks(match), ofKubeProxy && c.kind == nameServer: // It drops what goes to no Service.
		return verdict{}
	case managed && !ofKubeProxy:
		return unchecked("a policy of the network plug-in stops it")
	}
	rule := cause{kind: firewallRule, node: on.name, subject: evidence.RuleText(match)}
	j.stopped[rule] = cmp.Or(j.stopped[rule], c)
	return verdict{cause: rule, detail: j.outcome(c)}
}

// excuse returns the zero verdict unless a policy may have stopped a call.
func (j *judge) excuse(c Call, denying []string) verdict {
	switch {
	case len(denying) > 0:
		return unchecked("%s", netpol.Why(denying))
	case netpol.Unknown(j.cluster) && !c.connected():
		return unchecked("it fails, and the NetworkPolicies are not known")
	default:
		return verdict{}
	}
}

// behindFault returns the zero verdict unless an earlier finding, or a policy that was seen at work, concerns one of some nodes.
func (j *judge) behindFault(nodes ...string) verdict {
	for _, node := range nodes {
		if f := j.earlier[node]; f != nil {
			return unchecked("hidden by the %s finding", f.Code)
		}
		if why := j.policed[node]; why != "" {
			return unchecked("%s", why)
		}
	}
	return verdict{}
}

// behindPodNetwork is for a call that fails as some calls between probe pods do.
func (j *judge) behindPodNetwork(controls ...Call) verdict {
	c := first(each.Where(controls, func(c Call) bool { return !j.succeeded(c) }))
	return cmp.Or(j.excuse(c, j.denialsAmongProbePods(c)), j.behindFault(c.from.name, c.holder),
		unchecked("the probe pods do not reach each other directly either"))
}

func (j *judge) denialsAmongProbePods(c Call) []string {
	end := netpol.End{Party: netpol.ProbePod, Addr: c.from.addr}
	return netpol.Denying(j.cluster, end, end, j.podPort(c.port))
}

func (j *judge) whyClusterIP(c Call) verdict {
	if len(j.pods) == 1 {
		return j.whyHairpin(c)
	}
	return cmp.Or(j.whyNotTranslated(c), j.blame(c, notExplained, ""))
}

// whyNotTranslated looks for the cause of a failed call to the run's Service on the node that must
// pass it on. It returns the zero verdict if that node's rules are in order.
func (j *judge) whyNotTranslated(c Call) verdict {
	near := j.translator(c)
	t, ring := near.translation(c), j.ring(near, c.port)
	visiblyMissing := !j.isProgrammed(c) && t.GetState() != pb.TranslationState_TRANSLATION_STATE_UNSPECIFIED && (j.rulesAreLive || hasAnyRules(near))
	switch {
	case !j.hasPodNetwork(near, c.port):
		return j.behindPodNetwork(ring...)
	case stops(t):
		return j.blameRule(c, near)
	case visiblyMissing && !j.isBypassed(near):
		return j.blame(c, rulesMissing, near.name)
	case slices.ContainsFunc(ring, j.failed):
		return j.behindPodNetwork(ring...)
	case j.mostBackendsAreAbsent():
		return unchecked("most of the Service's pods take no part in the run")
	case !j.isProgrammed(c) && c.kind != nodePort:
		return j.blame(c, rulesMissing, near.name)
	default:
		return verdict{}
	}
}

// mostBackendsAreAbsent reports whether every flow of a call could miss the pods that answer, by chance.
func (j *judge) mostBackendsAreAbsent() bool {
	return 4*(len(j.pods)-1) < len(j.own.backends) && len(j.pods) > 1
}

func (j *judge) whyHairpin(c Call) verdict {
	p := c.from
	t := p.translation(c)
	switch {
	case len(j.pods) > 1 && j.withClusterIP(p, c) != verdict{}:
		return j.withClusterIP(p, c)
	case !j.hasPodNetwork(p, c.port):
		return j.behindPodNetwork(j.ring(p, c.port)...)
	case t.GetState() != present && hasAnyRules(p) && !j.isBypassed(p) && !stops(t):
		return j.blame(c, rulesMissing, p.name)
	case t.GetState() == present && p.refusesHairpin() && len(j.denialsAmongProbePods(c)) == 0:
		return j.blame(c, noHairpin, p.name)
	}
	if v := cmp.Or(j.excuse(c, j.denialsAmongProbePods(c)), j.behindFault(p.name)); v != (verdict{}) {
		return v
	}
	switch {
	case stops(t):
		return j.blameRule(c, p)
	case len(j.pods) == 1 && t.GetState() != present: // Nothing shows that any Service works.
		return j.blame(c, rulesMissing, p.name)
	default:
		return j.blame(c, noHairpin, p.name)
	}
}

// refusesHairpin reports whether a translated call is bridged, and cannot get back to its port.
func (p *pod) refusesHairpin() bool {
	return p.GetRules().GetBridge().GetNoHairpin() && !p.GetRules().GetBridge().GetSkipsNetfilter()
}

func (j *judge) whyNodePort(c Call) verdict {
	if len(j.pods) == 1 {
		return j.whyHairpin(c)
	}
	far := j.byNode[c.holder]
	if v := j.withClusterIP(far, c); v != (verdict{}) {
		return v
	}
	if control := j.between(c.from, far, c.port); !j.succeeded(control) {
		return j.behindPodNetwork(control)
	}
	v := cmp.Or(j.excuse(c, j.nodePortDenials(c)), j.whyNotTranslated(c), j.blameRule(c, c.from), j.behindFault(c.from.name, far.name))
	if !j.isProgrammed(c) { // A BPF program may translate it on the caller's node.
		v = cmp.Or(v, j.withClusterIP(c.from, c))
	}
	if v != (verdict{}) {
		return v
	}
	switch {
	case j.succeeded(j.fromItsOwnNode(c)) && !c.answered():
		return j.blame(c, nodePortLost, "")
	case !j.isProgrammed(c):
		return j.blame(c, rulesMissing, far.name)
	default:
		return j.blame(c, notExplained, "")
	}
}

// withClusterIP returns the verdict on a pod's call to the ClusterIP, by the protocol of another
// call, or the zero verdict if that has succeeded.
func (j *judge) withClusterIP(p *pod, like Call) verdict {
	for _, c := range j.own.callsFrom(p, clusterIP) {
		if c.port.Protocol == like.port.Protocol && !j.succeeded(c) {
			return j.verdictOn(c)
		}
	}
	return verdict{}
}

// outcome says in a few words what came of a call.
func (j *judge) outcome(c Call) string {
	result := c.result()
	switch {
	case !c.tried():
		return "not tried"
	case c.isTLS():
		return exchanges.Describe(result.GetExchange())
	case result.GetStrayAnswerFrom() != "" && !c.answered():
		return "answered from another address"
	case !c.answered():
		return exchanges.Describe(result.GetExchange())
	case c.isDNS() && len(result.GetAddresses()) > 0 && !j.succeeded(c):
		return "answers " + words.List(result.GetAddresses())
	case c.isDNS() && result.GetResponseCode() == "NOERROR" && !j.succeeded(c):
		return "answers with no address"
	case c.isDNS() && !j.succeeded(c):
		return "answers " + result.GetResponseCode()
	case c.isDNS():
		return "knows the API's name"
	case !j.succeeded(c):
		return "only the pod on the same node answers"
	default:
		return "answered"
	}
}
