package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

func misboundServices(d *diagnosis) {
	for _, n := range d.Nodes {
		for _, state := range n.GetPorts() {
			held := port.FromProto(state.GetPort())
			served := slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return e.Served(held) })
			if served || len(state.GetListeners()) == 0 || !d.policy.Named(held) || len(d.sought(n, held, func(path) bool { return true })) == 0 {
				continue
			}
			c := d.fail(ServiceMisbound, &pb.Finding{
				Node: n.GetName(), Direction: pb.Direction_DIRECTION_INGRESS,
				Message:  fmt.Sprintf("%s: the service on %s listens only on %s", n.GetName(), held, words.List(state.GetListeners())),
				Evidence: []string{"Peers would reach it at " + addressList(n.Endpoints) + "."},
				Remedy:   "Have the service listen on the node's address. If it is meant to be local, leave the port out of the check.",
			})
			c.ports[held], c.absolute = true, true
			c.taints = func(p path) bool { return p.Destination.Node == n && p.Port == held }
		}
	}
}

// sought returns the node's endpoints at which a needed path that keep accepts ends on a port.
func (d *diagnosis) sought(n *node, p port.Port, keep func(path) bool) []*endpoint {
	return each.Where(n.Endpoints, func(e *endpoint) bool {
		for inward := range d.Into(e, p) {
			if keep(inward) {
				return true
			}
		}
		return false
	})
}

func (d *diagnosis) mustServe(p path) bool {
	return d.Demand(p).GetExpect() == pb.Expectation_EXPECTATION_SERVING
}

// absentServices finds ports that must be serving and are not. A profile cannot know which of a
// node's addresses the cluster uses, so for its rules any one will do, unless some are declared.
func absentServices(d *diagnosis) {
	var ports []port.Port
	for _, rule := range each.Where(d.policy.Rules, func(r plan.Rule) bool { return r.GetExpect() == pb.Expectation_EXPECTATION_SERVING }) {
		for _, r := range rule.Ranges {
			ports = append(ports, r.Sample(plan.RangeSample)...)
		}
	}
	for _, n := range each.Where(d.Nodes, func(n *node) bool { return n.GetInterruption() == "" }) {
		for _, p := range each.Distinct(ports, each.Itself) {
			wanted := d.sought(n, p, d.mustServe)
			if declared := each.Where(wanted, d.declared); len(declared) > 0 {
				wanted = declared
			}
			if slices.ContainsFunc(wanted, func(e *endpoint) bool { return d.serves(e, p) }) {
				wanted = d.sought(n, p, func(inward path) bool {
					return d.mustServe(inward) && slices.ContainsFunc(d.rulesOf(inward),
						func(r plan.Rule) bool { return r.Written() && r.GetExpect() == pb.Expectation_EXPECTATION_SERVING })
				})
			}
			misbound := slices.ContainsFunc(d.causes, func(c *cause) bool {
				return c.GetNode() == n.GetName() && c.GetCode() == string(ServiceMisbound) && c.ports[p]
			})
			if silent := each.Where(wanted, func(e *endpoint) bool { return !d.serves(e, p) }); len(silent) > 0 && !misbound {
				d.absentService(silent, p)
			}
		}
	}
}

// serves gives a port that may be forwarded, as to a container, the benefit of the doubt, unless
// it refused a connection or the host itself took a datagram for it.
func (d *diagnosis) serves(e *endpoint, p port.Port) bool {
	if e.Served(p) || !e.Node.Port(p).GetMaybeServed() {
		return e.Served(p)
	}
	for inward := range d.Into(e, p) {
		if doubt, doubted := d.Doubt(inward); doubt.Outcome == pb.Outcome_OUTCOME_REFUSED || p.IsOneWay() && !doubted {
			return false
		}
	}
	return true
}

func (d *diagnosis) absentService(silent []*endpoint, p port.Port) {
	n, code := silent[0].Node, ServiceAbsent
	finding := &pb.Finding{
		Node: n.GetName(), Direction: pb.Direction_DIRECTION_INGRESS,
		Message: fmt.Sprintf("%s must serve %s, and nothing listens on it at %s", n.GetName(), p, addressList(silent)),
		Remedy:  "Start the service. If the node is not meant to run it yet, correct its role or its state.",
	}
	if listeners := n.Port(p).GetListeners(); len(listeners) > 0 {
		code = ServiceMisbound
		finding.Evidence = []string{"A service listens on " + words.List(listeners) + " only."}
		finding.Remedy = "Have the service listen on that address too, or keep the rule to its network."
	}
	for inward := range d.Into(silent[0], p) {
		if i := slices.IndexFunc(d.rulesOf(inward), func(r plan.Rule) bool { return r.GetExpect() == pb.Expectation_EXPECTATION_SERVING }); i >= 0 {
			rule := d.rulesOf(inward)[i]
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s asks that of %s%s.",
				rule.GetOrigin(), words.List(rule.GetTo()), pick(rule.GetPurpose() == "", "", " ("+rule.GetPurpose()+")")))
			break
		}
	}
	c := d.fail(code, finding)
	c.ports[p], c.absolute = true, true
	c.taints = func(inward path) bool {
		return inward.Port == p && slices.Contains(silent, inward.Destination) && d.mustServe(inward)
	}
}

// stalledServices finds services that have stopped accepting. A queue that is full only now and
// then is a busy service, and no finding.
func stalledServices(d *diagnosis) {
	type service struct {
		node *node
		port port.Port
	}
	queued := d.openWhere(func(p *probe) bool { return p.Place == evidence.Backlog })
	for _, group := range each.GroupBy(queued, func(p *probe) service { return service{p.Destination.Node, p.Port} }) {
		if !slices.ContainsFunc(group.Items, func(p *probe) bool { return !d.Works(p.Path) }) {
			continue
		}
		n := group.Key.node
		d.explain(d.fail(ServiceStalled, &pb.Finding{
			Node: n.GetName(), Direction: pb.Direction_DIRECTION_INGRESS,
			Message: fmt.Sprintf("%s: the service on %s does not accept its connections", n.GetName(), group.Key.port),
			Evidence: []string{fmt.Sprintf("%s were admitted and got no answer, while its accept queue was full.",
				words.Count(len(group.Items), "probe"))},
			Remedy: "The network delivers. See whether the service is hung or overloaded.",
		}), group.Items)
	}
}
