package service

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/segment"
	"github.com/probemesh/probemesh/agent/internal/standin"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	// mostTracedProbes bounds one round.
	mostTracedProbes = 1 << 13
	largestPacket    = 1<<16 - 1
	largestVLAN      = 1<<12 - 1
)

// tracer carries out the rounds of a session.
type tracer struct {
	*session
	host *topology.Host

	// These are nil without CAP_NET_RAW. Ordinary sockets still work then.
	witness    *witness.Log
	survey     *segment.Survey
	injector   *tap.Injector
	unanswered *host.Unanswered

	drops *dropWatch // nil until it is ordered

	probes    []*probe.Probe // of the current round
	hopProbes []hopProbe     // of the current step
	solicited []solicitation
	cleared   map[solicitation]bool // the neighbours for which the firewall has been read

	// These serve the probes that go through a SYN proxy, from this host and to it.
	reserved  probe.Reservation
	shielding *standin.Steered
}

func newTracer(s *session) (*tracer, error) {
	links, err := host.Links()
	if err != nil {
		return nil, internal(err)
	}
	t := &tracer{session: s, cleared: map[solicitation]bool{}, host: topology.NewHost(&pb.Host{Links: links})}
	if err = t.openWitnesses(); err != nil {
		s.log.Debug("tracing without a witness", "error", err)
		t.close()
	}
	if probe.IsShortage(err) { // The report says by now that this host witnesses.
		return nil, internal(err)
	}
	return t, nil
}

func (t *tracer) openWitnesses() (err error) {
	if t.injector, err = tap.NewInjector(); err != nil {
		return err
	}
	if t.witness, err = witness.OpenLog(t.interest, host.Names(t.host.GetLinks()), t.capture); err != nil {
		return err
	}
	if t.survey, err = segment.Open(t.interest.Mark, t.host, t.injector); err != nil {
		return err
	}
	t.unanswered, err = host.WatchUnanswered()
	return err
}

func (t *tracer) close() {
	t.endShield()
	t.reserved.Release()
	t.drops.close()
	if t.unanswered != nil {
		t.unanswered.Close()
	}
	if t.survey != nil {
		t.survey.Close()
	}
	if t.witness != nil {
		t.witness.Close()
	}
	if t.injector != nil {
		t.injector.Close()
	}
	t.survey, t.witness, t.injector, t.unanswered = nil, nil, nil, nil
}

func (t *tracer) trace(ctx context.Context, order *pb.TraceOrder) error {
	if len(t.probes)+len(order.GetProbes()) > mostTracedProbes {
		return invalid("more than %d probes in one round", mostTracedProbes)
	}
	defended, err := parseAddrs(order.GetDefend())
	if err != nil {
		return err
	}
	beacons, err := parseAddrs(order.GetBeacons())
	if err != nil {
		return err
	}
	questions, err := t.questionsFor(order.GetSolicit())
	if err != nil {
		return err
	}
	orders := map[*probe.Probe]*pb.ProbeOrder{}
	var probes []*probe.Probe
	for _, ordered := range order.GetProbes() {
		p, err := t.parseProbe(ordered)
		if err != nil {
			return err
		}
		probes, orders[p] = append(probes, p), ordered
	}
	t.probes = append(t.probes, probes...)
	t.log.Info("trace", "probes", len(probes))

	var dialed, crafted []*probe.Probe
	for _, p := range t.denyReplies(t.permitted(probes)) {
		switch method := orders[p].GetMethod(); {
		case method == pb.Method_METHOD_SOCKET || method == pb.Method_METHOD_UNBOUND:
			dialed = append(dialed, p)
		case t.witness == nil:
			p.Outcome = pb.Outcome_OUTCOME_NOT_SENT
		default:
			crafted = append(crafted, p)
		}
	}

	// Only a follow-up is padded on a socket, and must fit the route as well.
	if _, err := t.route(ctx, each.Where(dialed, func(p *probe.Probe) bool { return p.Size > 0 }), orders); err != nil {
		return internal(err)
	}

	sender := t.sender(bounded(order.GetPatience()), bounded(order.GetGap()))
	sender.Lost = new(probe.Lost)
	t.agent.lost.Store(sender.Mark, sender.Lost)
	defer t.agent.lost.Delete(sender.Mark)
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { sender.Dial(ctx, dialed) })
	if t.witness == nil {
		return nil
	}
	work.Go(func() { t.survey.Defend(ctx, defended, int(order.GetDefendFrames())) })
	work.Go(func() { t.survey.Broadcast(ctx, beacons) })
	work.Go(func() { t.survey.Ask(ctx, questions) })
	if crafted, err = t.route(ctx, crafted, orders); err != nil {
		return internal(err)
	}
	probe.Crafter{Sender: sender, Injector: t.injector, Expect: t.witness.Expect}.Send(ctx, crafted)
	return nil
}

func (t *tracer) parseProbe(order *pb.ProbeOrder) (*probe.Probe, error) {
	addrs, err := parseAddrs([]string{order.GetSource(), order.GetDestination()})
	if err != nil {
		return nil, err
	}
	p := &probe.Probe{
		Flow: wire.Flow{Source: netip.AddrPortFrom(addrs[0], uint16(order.GetSourcePort())),
			Destination: addrs[1], Port: port.FromProto(order.GetPort())},
		Unbound: order.GetMethod() == pb.Method_METHOD_UNBOUND,
		Size:    int(min(order.GetSize(), largestPacket)),
		Delay:   bounded(order.GetDelay()),
	}
	p.Empty = order.GetEmpty() && p.Flow.Port.IsUDP()
	p.Fragmented = order.GetFragmented() && p.Flow.Port.IsUDP()
	p.ThroughProxy = order.GetThroughProxy() && p.Flow.Port.IsTCP() && order.GetMethod() == pb.Method_METHOD_SOCKET &&
		slices.Contains(t.reserved.Ports, p.Flow.Source.Port())
	p.Once = order.GetOnce() && p.Flow.Port.IsTCP()
	p.FollowUp = order.GetFollowUp() && p.Flow.Port.IsTCP() && order.GetMethod() == pb.Method_METHOD_SOCKET
	if err := sameFamily(addrs[0], addrs[1]); err != nil {
		return nil, err
	}
	if err := t.checkPrepared(p.Flow.Port); err != nil {
		return nil, err
	}
	switch order.GetMethod() {
	case pb.Method_METHOD_SOCKET, pb.Method_METHOD_UNBOUND, pb.Method_METHOD_PACKET:
		return p, nil
	case pb.Method_METHOD_FRAME:
		p.Frame, err = t.parseFrame(order.GetFrame())
		return p, err
	default:
		return nil, invalid("this agent does not know the method %v", order.GetMethod())
	}
}

// parseFrame leaves a device that has gone as zero, on which nothing can be sent.
func (t *tracer) parseFrame(order *pb.Frame) (*probe.Frame, error) {
	source, ok := wire.ParseMAC(order.GetSourceMac())
	destination, given := wire.ParseMAC(order.GetDestinationMac())
	badTag := slices.ContainsFunc(order.GetVlans(), func(vlan *pb.Vlan) bool { return vlan.GetId() > largestVLAN })
	if !ok || !given && order.GetDestinationMac() != "" || badTag {
		return nil, invalid("malformed frame %v", order)
	}
	return &probe.Frame{
		Device:   int(t.host.Link(order.GetInterface()).GetIndex()),
		Envelope: wire.Envelope{Source: source, Destination: destination, VLANs: order.GetVlans()},
	}, nil
}
