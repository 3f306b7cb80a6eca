package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

const mostLines = 6

// word returns the finding for a cause and the calls that it fails.
func (j *judge) word(of cause, calls []Call) (f *finding.Finding) {
	switch of.kind {
	case rulesMissing:
		f = j.missingRules(of.node, calls)
	case bridgedPast:
		f = j.skippedRules(j.byNode[of.node])
	case noHairpin:
		f = j.failedHairpin(j.byNode[of.node])
	case firewallRule:
		f = j.blockingRule(of, calls)
	case nodePortLost:
		f = j.lostNodePorts(calls)
	case serviceEmpty:
		f = j.emptyService(j.behind(calls[0]))
	case backendDead:
		f = j.deadBackend(of)
	case backendWrong:
		f = j.wrongBackend(of)
	case backendCutOff:
		f = j.cutOffBackends(calls)
	case nameServerFails:
		f = j.failedNameServer(of.node, calls)
	case notExplained:
		f = j.unexplained(calls)
	}
	f.Where.Node = cmp.Or(f.Where.Node, of.node)
	f.Where.Peers = append(f.Where.Peers, callers(calls)...)
	// The run's own ports differ from run to run.
	f.Where.Ports = each.Distinct(each.Where(calls, Call.IsLive), func(c Call) port.Port { return c.port })
	if of.kind == rulesMissing || of.kind == bridgedPast {
		f.Where.Ports = nil
	}
	return f
}

func callers(calls []Call) []string {
	return slices.SortedFunc(slices.Values(each.Distinct(calls, Call.Node)), words.CompareNames)
}

func callerList(calls []Call) string { return words.List(callers(calls)) }

// onlyOne returns the place of a fault that is on a node only if there is one.
func onlyOne(nodes []string) finding.Place {
	if len(nodes) == 1 {
		return finding.Place{Node: nodes[0]}
	}
	return finding.Place{Peers: nodes}
}

func protocols(calls []Call) string {
	return words.List(slices.Sorted(slices.Values(each.Distinct(calls, Call.protocol))))
}

// target names what a call is addressed to.
func (j *judge) target(c Call) string {
	switch c.kind {
	case clusterIP:
		return "the run's ClusterIP"
	case hairpin:
		return "the run's node-local Service"
	case nodePort:
		return "the run's NodePort"
	case apiService:
		return "the API's Service"
	case dnsService:
		return "the DNS Service"
	case apiServer:
		return "the API server at " + c.Socket().String()
	case dnsPod:
		return "the DNS pod " + cmp.Or(j.dns.backendAt(c.addr).pod, c.addr.String())
	default:
		return "the name server " + c.addr.String()
	}
}

func (j *judge) targets(calls []Call) string { return words.List(each.Distinct(calls, j.target)) }

// observations has a line for each address and outcome.
func (j *judge) observations(calls []Call) []string {
	type seen struct{ socket, callers, outcome string }
	type fate struct {
		destination
		outcome string
	}
	alike := each.GroupBy(each.Where(calls, j.failed), func(c Call) fate { return fate{destinationOf(c), j.outcome(c)} })
	lines := each.GroupBy(alike, func(g each.Group[fate, Call]) seen {
		return seen{g.Items[0].Socket().String(), callerList(g.Items), g.Key.outcome}
	})
	return each.Map(each.AtMost(mostLines, lines), func(line each.Group[seen, each.Group[fate, Call]]) string {
		samples := each.Map(line.Items, func(g each.Group[fate, Call]) Call { return g.Items[0] })
		return fmt.Sprintf("From %s to %s by %s: %s.", line.Key.callers, line.Key.socket, protocols(samples), line.Key.outcome)
	})
}

// directOnly keeps the calls to backends, whose outcome does not depend on chance.
func directOnly(calls []Call) []Call {
	return each.Where(calls, func(c Call) bool { return c.kind == dnsPod || c.kind == apiServer })
}

// certain leaves out the calls that have failed through a Service, if any have failed directly.
func certain(calls []Call) []Call {
	if direct := directOnly(calls); len(direct) > 0 {
		return direct
	}
	return calls
}

func (j *judge) blockingRule(of cause, calls []Call) *finding.Finding {
	p := j.byNode[of.node]
	stopped := j.stopped[of]
	match := p.translation(stopped).GetBlock()
	for _, earlier := range j.c.Faults() {
		if earlier.Code == finding.FirewallBlock && earlier.Where.Node == p.name && slices.ContainsFunc(earlier.Evidence, func(line string) bool { return strings.Contains(line, of.subject) }) {
			return &finding.Finding{Joins: earlier, Evidence: []string{"It also stops pods' connections to " + j.targets(calls) + "."}}
		}
	}
	remedy := fmt.Sprintf("Accept this traffic ahead of that rule, or remove it; %s lists the chain. Save the change.", say.ListChain(match))
	// To accept what is redirected would not do for a direct call, or ahead of the redirection.
	if onlyRedirected := len(match.GetRedirectedTo()) > 0 && len(directOnly(calls)) == 0; onlyRedirected || !match.GetForwarded() || len(match.GetSets()) > 0 {
		remedy = say.RuleRemedy(remedy, stopped.port, match)
	}
	return &finding.Finding{
		Code: finding.FirewallBlock, Where: finding.Place{}.Facing(stopped.from == p, stopped.from != p),
		Message:  fmt.Sprintf("%s's firewall stops pods' %s traffic to %s", p.name, protocols(calls), j.targets(certain(calls))),
		Evidence: slices.Concat(say.Rule(match), j.observations(certain(calls))),
		Remedy:   remedy,
	}
}

func (j *judge) lostNodePorts(calls []Call) *finding.Finding {
	holders := each.Distinct(calls, func(c Call) string { return c.holder })
	return &finding.Finding{
		Code: finding.NetworkBlock, Where: onlyOne(holders),
		Message: fmt.Sprintf("the %s NodePort of %s answers pods on its own node, and not those on another", protocols(calls), words.List(holders)),
		Evidence: append(j.observations(calls),
			"The probe pods reach each other directly, and no rule on either node is certain to stop it."),
		Remedy: "Open the NodePort range between the nodes, in security groups and ACLs. Where pods' traffic to nodes is not masqueraded, " +
			"open it to the pod range too.",
	}
}

func (j *judge) emptyService(of *service) *finding.Finding {
	namespace, name, _ := strings.Cut(of.name, "/")
	line := "The API lists no endpoint for it."
	if len(of.idle) > 0 {
		line = fmt.Sprintf("Not ready: %s.", words.List(each.Map(of.idle, func(b backend) string { return cmp.Or(b.pod, b.addr.String()) })))
	}
	return &finding.Finding{
		Code: finding.ServiceAbsent, Message: fmt.Sprintf("the Service %s has no ready endpoint", of.name), Evidence: []string{line},
		Remedy: fmt.Sprintf("Start its pods, or correct its selector; %s shows that.", shell.Command{"kubectl", "-n", namespace, "describe", "service", name}),
	}
}

// backendName returns "the DNS pod coredns-1 on n2".
func (j *judge) backendName(c Call) string {
	if c.kind == dnsPod && c.holder != "" {
		return j.target(c) + " on " + c.holder
	}
	return j.target(c)
}

func (j *judge) shareLine(c Call) string {
	if n := len(j.behind(c).backends); n > 1 {
		return fmt.Sprintf("It is one of %d ready endpoints of %s, so a share of every pod's calls goes to it.", n, j.behind(c).name)
	}
	return fmt.Sprintf("It is the only ready endpoint of %s.", j.behind(c).name)
}

func (j *judge) podLog(c Call) string {
	namespace, _, _ := strings.Cut(j.dns.name, "/")
	if pod := j.dns.backendAt(c.addr).pod; pod != "" {
		return fmt.Sprintf("its log (%s)", shell.Command{"kubectl", "-n", namespace, "logs", pod})
	}
	return "its log"
}

// convicting returns the direct calls by which a backend was judged.
func (j *judge) convicting(of cause) []Call {
	return each.Where(directOnly(j.LiveCalls()), func(c Call) bool { return j.failed(c) && j.faultOfBackend(c) == of })
}

func (j *judge) deadBackend(of cause) *finding.Finding {
	direct := each.Where(j.convicting(of), func(c Call) bool { return j.obstacle(c) == verdict{} })
	c := cmp.Or(first(each.Where(direct, Call.connected)), direct[0])
	f := &finding.Finding{
		Code: finding.ServiceStalled, Message: fmt.Sprintf("%s does not answer by %s", j.backendName(c), protocols(direct)),
		Remedy: fmt.Sprintf("Read %s, and restart it. If it is sound, look for a policy of the network plug-in that shuts pods out.", j.podLog(c)),
	}
	switch {
	case c.isTLS() && c.connected():
		f = exchanges.FindingOf(c.result().GetExchange(), j.backendName(c), "pods on "+callerList(direct))
	case slices.ContainsFunc(direct, Call.refused):
		f.Code, f.Message = finding.ServiceAbsent, fmt.Sprintf("%s refuses %s", j.backendName(c), protocols(direct))
		if c.isTLS() {
			f.Remedy = "Start that API server, or take its address out of the endpoints of the Service."
		}
	}
	f.Where.Node = cmp.Or(of.node, j.nodeAt(of.backend))
	f.Evidence = slices.Concat(f.Evidence, j.observations(direct), []string{j.shareLine(c)})
	return f
}

func (j *judge) wrongBackend(of cause) *finding.Finding {
	direct := j.convicting(of)
	c := first(each.Where(direct, func(c Call) bool { return c.answered() && !j.succeeded(c) }))
	f := &finding.Finding{
		Code: finding.DNSFailure, Message: fmt.Sprintf("%s answers, and does not know %s", j.backendName(c), j.apiName()),
		Evidence: append(j.observations(direct), j.shareLine(c)),
		Remedy: fmt.Sprintf("Read %s: it must reach the API, and be allowed to list Services. See that it serves the domain that the kubelets give to pods.",
			j.podLog(c)),
	}
	if given := c.result().GetAddresses(); len(given) > 0 {
		f.Code, f.Message = finding.DNSMismatch, fmt.Sprintf("%s gives %s for %s, which is at %s", j.backendName(c), words.List(given), j.apiName(), j.api.addr)
		f.Remedy = "Look in its configuration for a hosts entry, a rewrite or a forwarder that takes the cluster's domain, and restart it."
	}
	return f
}

func (j *judge) cutOffBackends(calls []Call) *finding.Finding {
	direct := certain(calls)
	f := &finding.Finding{
		Code: finding.NetworkBlock, Where: onlyOne(callers(direct)), Evidence: j.observations(direct),
		Message: fmt.Sprintf("pods on %s do not reach %s by %s", callerList(direct), j.targets(direct), protocols(direct)),
		Remedy:  "Open that port to the pod range, in the security groups, ACLs and policies of the network plug-in on the way.",
	}
	if calls[0].isTLS() {
		f.Remedy = "See that the server is up, that its firewall admits the nodes and the pod range, and that pods' traffic to it is masqueraded or has a route back."
	}
	var reaching []Call
	for _, to := range each.Distinct(direct, destinationOf) {
		reaching = append(reaching, each.Where(j.direct[to], j.succeeded)...)
	}
	if len(reaching) > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Pods on %s are answered.", callerList(reaching)))
	}
	return f
}

func (j *judge) failedNameServer(node string, calls []Call) *finding.Finding {
	c := calls[0]
	f := &finding.Finding{
		Code: finding.DNSFailure, Evidence: j.observations(calls),
		Message: fmt.Sprintf("pods on %s are given the name server %s, which does not resolve %s", callerList(calls), c.addr, j.apiName()),
		Remedy:  "Correct clusterDNS in that node's kubelet configuration. If the address is meant for a cache on each node, start the cache there.",
	}
	if node == "" {
		f.Remedy = "No DNS Service was found at that address. Deploy cluster DNS there, or correct clusterDNS in the kubelets' configuration."
	}
	if c.StaysOnNode() {
		f.Message = fmt.Sprintf("the DNS cache of %s, at %s, does not resolve %s", node, c.addr, j.apiName())
		f.Remedy = "Read the log of the cache's pod on that node, and restart it."
	}
	if j.dns.addr.IsValid() && j.dns.addr != c.addr {
		f.Evidence = append(f.Evidence, fmt.Sprintf("The Service %s is at %s.", j.dns.name, j.dns.addr))
	}
	return f
}

func (j *judge) unexplained(calls []Call) *finding.Finding {
	return &finding.Finding{
		Code: finding.Unexplained, Where: onlyOne(each.Distinct(calls, func(c Call) string { return j.translator(c).name })),
		Message:  fmt.Sprintf("pods on %s do not reach %s, and the evidence does not say why", callerList(calls), j.targets(calls)),
		Evidence: j.observations(calls),
		Remedy:   "Watch such a connection with `conntrack -E` on the node that translates it: it shows the backend, any masquerading, and whether an answer comes.",
	}
}
