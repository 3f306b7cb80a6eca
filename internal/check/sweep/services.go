package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// misboundServices finds services that listen, and on none of the addresses that peers would use.
func misboundServices(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		for _, state := range n.GetPorts() {
			held := port.FromProto(state.GetPort())
			served := slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Served(held) })
			if served || len(state.GetListeners()) == 0 || !c.Policy.Named(held) || len(sought(c, n, held, func(evidence.Path) bool { return true })) == 0 {
				continue
			}
			found = append(found, &finding.Finding{
				Code: finding.ServiceMisbound, Where: onService(n, held),
				Message:  fmt.Sprintf("%s: the service on %s listens only on %s", n.GetName(), held, words.List(state.GetListeners())),
				Evidence: []string{"Peers would reach it at " + say.Addresses(n.Endpoints) + "."},
				Remedy:   "Have the service listen on the node's address. If it is meant to be local, leave the port out of the check.",
				Breaks:   func(path evidence.Path) bool { return path.Destination.Node == n && path.Port == held },
			})
		}
	}
	return found
}

func onService(n *evidence.Node, p port.Port) finding.Place {
	return finding.Place{Node: n.GetName(), Ports: []port.Port{p}}.Ingress()
}

// sought returns the node's endpoints at which a needed path that keep accepts ends on a port.
func sought(c *check.Case, n *evidence.Node, p port.Port, keep func(evidence.Path) bool) []*evidence.Endpoint {
	return each.Where(n.Endpoints, func(e *evidence.Endpoint) bool {
		for inward := range c.Into(e, p) {
			if keep(inward) {
				return true
			}
		}
		return false
	})
}

func wantsService(rule plan.Rule) bool { return rule.GetExpect() == pb.Expectation_EXPECTATION_SERVING }

func mustServe(c *check.Case, path evidence.Path) bool {
	return c.Demand(path).GetExpect() == pb.Expectation_EXPECTATION_SERVING
}

// absentServices finds ports that must be serving and are not.
func absentServices(c *check.Case) (found []*finding.Finding) {
	var ports []port.Port
	for _, rule := range each.Where(c.Policy.Rules, wantsService) {
		for _, r := range rule.Ranges {
			ports = append(ports, r.Sample(plan.RangeSample)...)
		}
	}
	for _, n := range c.Nodes {
		for _, p := range each.Unique(ports) {
			if n.GetInterruption() != "" || foundMisbound(c, n, p) {
				continue
			}
			if silent := silentAddresses(c, n, p); len(silent) > 0 {
				found = append(found, absentService(c, silent, p))
			}
		}
	}
	return found
}

func foundMisbound(c *check.Case, n *evidence.Node, p port.Port) bool {
	return slices.ContainsFunc(c.Faults(), func(f *finding.Finding) bool {
		return f.Code == finding.ServiceMisbound && f.Where.Node == n.GetName() && f.Concerns(p)
	})
}

// silentAddresses returns those of a node that must serve a port and do not. A profile cannot know
// which of them the cluster uses, so for its rules any one will do, unless some are declared.
func silentAddresses(c *check.Case, n *evidence.Node, p port.Port) []*evidence.Endpoint {
	isSilent := func(e *evidence.Endpoint) bool { return !serves(c, e, p) }
	wanted := sought(c, n, p, func(inward evidence.Path) bool { return mustServe(c, inward) })
	if declared := each.Where(wanted, c.Declared); len(declared) > 0 {
		wanted = declared
	}
	if each.Count(wanted, isSilent) == len(wanted) {
		return wanted
	}
	byOwnRule := func(inward evidence.Path) bool {
		return mustServe(c, inward) && slices.ContainsFunc(c.RulesOf(inward), func(r plan.Rule) bool { return r.Written() && wantsService(r) })
	}
	return each.Where(sought(c, n, p, byOwnRule), isSilent)
}

// serves gives a port that may be forwarded, as to a container, the benefit of the doubt, unless
// it refused a connection or the host itself took a datagram for it.
func serves(c *check.Case, e *evidence.Endpoint, p port.Port) bool {
	if e.Served(p) || !e.Node.Port(p).GetMaybeServed() {
		return e.Served(p)
	}
	for inward := range c.Into(e, p) {
		if doubt, doubted := c.Doubt(inward); doubt.Outcome == pb.Outcome_OUTCOME_REFUSED || p.IsOneWay() && !doubted {
			return false
		}
	}
	return true
}

func absentService(c *check.Case, silent []*evidence.Endpoint, p port.Port) *finding.Finding {
	n := silent[0].Node
	f := &finding.Finding{
		Code: finding.ServiceAbsent, Where: onService(n, p),
		Message: fmt.Sprintf("%s must serve %s, and nothing listens on it at %s", n.GetName(), p, say.Addresses(silent)),
		Remedy:  "Start the service. If the node is not meant to run it yet, correct its role or its state.",
		Breaks: func(inward evidence.Path) bool {
			return inward.Port == p && slices.Contains(silent, inward.Destination) && mustServe(c, inward)
		},
	}
	if listeners := n.Port(p).GetListeners(); len(listeners) > 0 {
		f.Code = finding.ServiceMisbound
		f.Evidence = []string{"A service listens on " + words.List(listeners) + " only."}
		f.Remedy = "Have the service listen on that address too, or keep the rule to its network."
	}
	for inward := range c.Into(silent[0], p) {
		if rules := each.Where(c.RulesOf(inward), wantsService); len(rules) > 0 {
			f.Evidence = append(f.Evidence, askedBy(rules[0]))
			break
		}
	}
	return f
}

func askedBy(rule plan.Rule) string {
	if rule.GetPurpose() == "" {
		return fmt.Sprintf("%s asks that of %s.", rule.GetOrigin(), words.List(rule.GetTo()))
	}
	return fmt.Sprintf("%s asks that of %s (%s).", rule.GetOrigin(), words.List(rule.GetTo()), rule.GetPurpose())
}

// stalledServices finds services that have stopped accepting. A queue that is full only now and
// then is a busy service, and no finding.
func stalledServices(c *check.Case) (found []*finding.Finding) {
	type service struct {
		node *evidence.Node
		port port.Port
	}
	queued := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen == evidence.Backlog })
	for _, group := range each.GroupBy(queued, func(p *evidence.Probe) service { return service{p.Destination.Node, p.Port} }) {
		if allWork(c, group.Items) {
			continue
		}
		n := group.Key.node
		found = append(found, &finding.Finding{
			Code: finding.ServiceStalled, Where: onService(n, group.Key.port), Claims: group.Items,
			Message:  fmt.Sprintf("%s: the service on %s does not accept its connections", n.GetName(), group.Key.port),
			Evidence: []string{fmt.Sprintf("%s were admitted and got no answer, while its accept queue was full.", words.Count(len(group.Items), "probe"))},
			Remedy:   "The network delivers. See whether the service is hung or overloaded.",
		})
	}
	return found
}

// allWork reports whether each of some probes is on a path that has worked.
func allWork(c *check.Case, probes []*evidence.Probe) bool {
	return !slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return !c.Works(p.Path) })
}
