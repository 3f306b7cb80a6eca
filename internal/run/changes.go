package run

import (
	"context"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// noteChanges has the hosts described again if any probe went astray. An interface that was taken
// away meanwhile loses packets just as a fault would, and its first description says that it is sound.
func (r *run) noteChanges(ctx context.Context, ev *evidence.Evidence) {
	astray := slices.ContainsFunc(ev.Probes, func(p *evidence.Probe) bool { return p.LastSeen != evidence.Delivered })
	if !astray && !ev.Doubted() {
		return
	}
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if node.GetInterruption() != "" && !a.outOfTime {
			return
		}
		response, err := a.client.DescribeHost(ctx, &pb.DescribeHostRequest{WithoutState: true})
		if err != nil {
			a.interrupt(ctx, err)
			return
		}
		now := topology.NewHost(response.GetHost())
		for _, e := range node.Endpoints {
			r.report.Endpoints[e.Position].Change = changeTo(e, now)
			e.Change = r.report.Endpoints[e.Position].GetChange()
		}
	})
}

// changeTo says how an endpoint has lost its footing, or returns "".
func changeTo(e *evidence.Endpoint, now *topology.Host) string {
	for _, link := range slices.Concat(e.Stack.Slaves, e.Stack.Links) {
		if now.LinkAt(link.GetIndex()) == nil {
			return link.GetName() + " was removed"
		}
	}
	for _, link := range slices.Backward(e.Stack.Links) {
		if topology.Running(link) && !topology.Running(now.LinkAt(link.GetIndex())) {
			return link.GetName() + " went down"
		}
	}
	for _, link := range slices.Backward(e.Stack.Links) {
		if topology.Running(link) && now.LinkAt(link.GetIndex()).GetCarrierChanges() > link.GetCarrierChanges() {
			return link.GetName() + " went down and came back"
		}
	}
	if !slices.ContainsFunc(now.Addresses, func(a topology.Address) bool { return a.Addr() == e.Held() && a.Link.GetIndex() == e.Link.GetIndex() }) {
		return e.Link.GetName() + " lost the address " + e.Held().String()
	}
	return ""
}
