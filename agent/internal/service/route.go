package service

import (
	"context"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/segment"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// route does for crafted probes what the kernel does for a socket: it keeps them within the
// route's MTU, and finds the next hop's MAC. It returns those that can be sent.
func (t *tracer) route(ctx context.Context, probes []*probe.Probe, orders map[*probe.Probe]*pb.ProbeOrder) ([]*probe.Probe, error) {
	if len(probes) == 0 {
		return nil, nil
	}
	router, err := host.NewRouter(t.host.GetLinks())
	if err != nil {
		return nil, err
	}
	defer router.Close()
	if slices.ContainsFunc(probes, func(p *probe.Probe) bool { return p.Frame != nil }) {
		if err := router.ReadNeighbors(); err != nil {
			return nil, err
		}
	}

	unresolved := map[*probe.Probe]netip.Addr{}
	var questions []segment.Question
	for _, p := range probes {
		hop, err := router.Hop(p.Flow.Source.Addr(), p.Flow.Destination)
		if err != nil {
			return nil, err
		}
		routeMTU := hop.GetMtu()
		if p.Size > 0 { // What an earlier run has taught the kernel must not hide a narrow router from this one.
			if routeMTU, err = router.ConfiguredMTU(p.Flow.Source.Addr(), p.Flow.Destination); err != nil {
				return nil, err
			}
		}
		for _, mtu := range []uint32{routeMTU, t.host.Link(hop.GetNextHop().GetInterface()).GetMtu()} {
			if mtu > 0 {
				p.Size = min(p.Size, int(mtu))
			}
		}
		if p.Frame == nil || p.Frame.Envelope.Destination != (wire.MAC{}) {
			continue
		}
		var known bool
		if p.Frame.Envelope.Destination, known = wire.ParseMAC(hop.GetNeighborMac()); known {
			continue
		}
		// The kernel's own question may have gone out by a dead slave, so ask by each.
		question := segment.Question{
			Target: host.NextHopAddr(hop, p.Flow.Destination), Link: t.host.LinkOf(p.Flow.Source.Addr()),
			Device: p.Frame.Device, Envelope: p.Frame.Envelope,
		}
		unresolved[p] = question.Target
		asked := slices.ContainsFunc(questions, func(q segment.Question) bool { return q.Target == question.Target && q.Device == question.Device })
		if !asked && !orders[p].GetFrame().GetStandby() {
			questions = append(questions, question)
		}
	}
	t.survey.Ask(ctx, questions)

	links, err := t.currentSlaves(probes)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(probes, func(p *probe.Probe) bool {
		sendable := true
		if target, pending := unresolved[p]; pending {
			p.Frame.Envelope.Destination, sendable = t.nextHopMAC(p, target)
		}
		if !sendable || p.Frame != nil && wouldDivert(links, p.Frame) {
			p.Outcome = pb.Outcome_OUTCOME_NOT_SENT
		}
		return p.Outcome == pb.Outcome_OUTCOME_NOT_SENT
	}), nil
}

// nextHopMAC falls back on the router that brought the destination's own probes: a switch gives all
// of a gateway's ARP replies to one slave, which may be the deaf one.
func (t *tracer) nextHopMAC(p *probe.Probe, nextHop netip.Addr) (wire.MAC, bool) {
	mac, answered := t.survey.Holder(nextHop)
	if onSlave := t.host.LinkAt(uint32(p.Frame.Device)).GetSlave() != nil; !answered && onSlave {
		return t.witness.LastHop(p.Flow.Destination)
	}
	return mac, answered
}

// currentSlaves reads the links again if frames are to be sent: a bond may have failed over since
// the coordinator saw it.
func (t *tracer) currentSlaves(probes []*probe.Probe) (*topology.Host, error) {
	if !slices.ContainsFunc(probes, func(p *probe.Probe) bool { return p.Frame != nil }) {
		return t.host, nil
	}
	links, err := host.Links()
	return topology.NewHost(&pb.Host{Links: links}), err
}

// wouldDivert reports whether a frame would teach the switch that one of the host's MACs is behind
// a slave that the bond is not using, which cuts the host off.
func wouldDivert(current *topology.Host, frame *probe.Frame) bool {
	link := current.LinkAt(uint32(frame.Device))
	if link.GetSlave() == nil {
		return false
	}
	stack, source := current.Stack(current.LinkAt(link.GetMaster())), frame.Envelope.Source.String()
	if stack.OwnMACs() {
		return source != link.GetMac()
	}
	return !stack.Active(link) && current.HasMAC(source)
}
