package service

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// mostReserved is enough for one round of the search for an MTU.
const mostReserved = 16

// reserve takes source ports for probes that go through a SYN proxy, in place of the last round's.
func (t *tracer) reserve(order *pb.ReserveOrder) *pb.ReserveResult {
	t.reserved.Release()
	count := min(int(order.GetPorts()), mostReserved, max(descriptorLimit()/descriptorsPerRun, 1))
	t.reserved = probe.Reserve(count, t.sourcePorts.Pick)
	return &pb.ReserveResult{Ports: each.Map(t.reserved.Ports, func(number uint16) uint32 { return uint32(number) })}
}

// shield keeps some flows from the host's services until the round ends, and returns the ports on which it can.
func (t *tracer) shield(order *pb.ShieldOrder) (*pb.ShieldResult, error) {
	t.endShield()
	flows, err := t.parseFlows(order.GetFlows())
	if err != nil {
		return nil, err
	}
	ports := each.Distinct(flows, func(flow wire.Flow) port.Port { return flow.Port })
	t.log.Info("shield", "flows", len(flows), "ports", port.Strings(ports))

	rules := t.agent.openInbound(ports, t.host.GetLinks())
	defer rules.close()
	pool, forwarded := t.agent.shared().standIns, rules.forwarding(nil)
	var served []port.Port
	pool.Inspect(func(ours []port.Port) {
		for _, state := range services(without(ports, ours), forwarded) {
			served = append(served, port.FromProto(state.GetPort()))
		}
	})
	// A port that is forwarded never comes to the search for a listener.
	steered := each.Where(ports, func(p port.Port) bool { return t.agent.Policy.AllowsPort(p) && !forwarded(p) })
	if len(steered) > 0 {
		flows = each.Where(flows, func(flow wire.Flow) bool { return slices.Contains(steered, flow.Port) })
		if t.shielding, err = pool.SteerFlows(t.interest, steered, flows); err != nil {
			t.log.Warn("cannot keep a proxy's connections from a service", "error", err)
			steered = nil
		}
	}
	return &pb.ShieldResult{Ports: port.Protos(without(ports, without(served, steered)))}, nil
}

func (t *tracer) endShield() {
	if t.shielding != nil {
		t.shielding.Close()
		t.shielding = nil
	}
}

// parseFlows leaves each flow's destination, which is this host, unset.
func (t *tracer) parseFlows(lists []*pb.FlowList) (flows []wire.Flow, err error) {
	for _, list := range lists {
		source, valid := netip.AddrFromSlice(list.GetSource())
		to := port.FromProto(list.GetPort())
		if !valid || !to.IsTCP() {
			return nil, invalid("malformed flows %v", list)
		}
		if err := t.checkPrepared(to); err != nil {
			return nil, err
		}
		for _, number := range list.GetSourcePorts() {
			flows = append(flows, wire.Flow{Source: netip.AddrPortFrom(source, uint16(number)), Port: to})
		}
	}
	return flows, nil
}
