package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/words"
)

func misboundServices(d *diagnosis) {
	for _, n := range d.Nodes {
		for _, state := range n.GetPorts() {
			held := port.FromProto(state.GetPort())
			served := slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return e.Served(held) })
			if served || len(state.GetListeners()) == 0 || !d.scope.Named(held) {
				continue
			}
			c := d.fail(ServiceMisbound, &pb.Finding{
				Node: n.GetName(), Direction: pb.Direction_DIRECTION_INGRESS,
				Message: fmt.Sprintf("%s: the service on %s listens only on %s", n.GetName(), held, words.List(state.GetListeners())),
				Evidence: []string{"Peers would reach it at " +
					words.List(each.Map(n.Endpoints, func(e *endpoint) string { return e.Addr().String() })) + "."},
				Remedy: "Have the service listen on the node's address. If it is meant to be local, leave the port out of the check.",
			})
			c.ports[held], c.absolute = true, true
			c.taints = func(p path) bool { return p.Destination.Node == n && p.Port == held }
		}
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
