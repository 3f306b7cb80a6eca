package service

import (
	"context"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/plan"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/topology"
)

// InspectPorts implements pb.AgentServiceServer.
func (a *Agent) InspectPorts(_ context.Context, request *pb.InspectPortsRequest) (*pb.InspectPortsResponse, error) {
	ports, err := parsePorts(request.GetPorts())
	if err != nil {
		return nil, err
	}
	forwarded, response := forwarding(ports, nil), new(pb.InspectPortsResponse)
	a.shared().standIns.Inspect(func(ours []port.Port) { // Another run's stand-in is no service.
		response.Ports, response.Listening = services(without(ports, ours), forwarded), port.Protos(without(listeningPorts(), ours))
	})
	return response, nil
}

func without(ports, others []port.Port) []port.Port {
	return each.Where(ports, func(p port.Port) bool { return !slices.Contains(others, p.Carrier()) })
}

func listeningPorts() []port.Port {
	var listening []port.Port
	for _, protocol := range []pb.Protocol{pb.Protocol_PROTOCOL_TCP, pb.Protocol_PROTOCOL_UDP} {
		listeners, _ := host.Listeners(protocol) // Then every port asked about may be served.
		for _, listener := range each.Where(listeners, func(l host.Listener) bool { return !l.Addr.Addr().IsLoopback() }) {
			listening = append(listening, port.Port{Protocol: protocol, Number: listener.Addr.Port()})
		}
	}
	return each.Distinct(listening, each.Itself)
}

func parsePorts(messages []*pb.Port) ([]port.Port, error) {
	if len(messages) > plan.MostWholePorts {
		return nil, invalid("%d ports are more than the limit of %d", len(messages), plan.MostWholePorts)
	}
	ports := port.FromProtos(messages)
	if i := slices.IndexFunc(ports, func(p port.Port) bool { return !p.Valid() }); i >= 0 {
		return nil, invalid("this agent cannot probe %v", messages[i])
	}
	return ports, nil
}

// holdPorts finds what listens on the run's ports, and stands in on those of wanted that are free.
//
// A port with a listener on any address is not free: a stand-in beside a service that is bound to
// the wrong address would hide that fault.
func (s *session) holdPorts(wanted, spoken []port.Port) []*pb.PortState {
	wanted = slices.DeleteFunc(wanted, func(p port.Port) bool { return !s.agent.Policy.AllowsPort(p) })
	if s.agent.State == pb.NodeState_NODE_STATE_JOINED {
		wanted = nil
	}
	forwarded := forwarding(s.interest.Ports, wanted)
	var states []*pb.PortState
	s.standIns = s.agent.shared().standIns.Acquire(s.interest.Mark, wanted, spoken, s.tally.Received, func(ours []port.Port) (taken []port.Port) {
		states = services(without(s.interest.Ports, ours), forwarded)
		for _, state := range states {
			taken = append(taken, port.FromProto(state.GetPort()))
		}
		return taken
	})
	for _, held := range s.standIns.Ports() {
		states = append(states, &pb.PortState{Port: held.Proto(), StandIn: true})
		s.held++
	}
	return states
}

// services returns the state of each port that a real service holds, or may hold.
func services(ports []port.Port, forwarded func(port.Port) bool) []*pb.PortState {
	type listing struct {
		listeners []host.Listener
		err       error
	}
	listings := map[pb.Protocol]listing{}
	var states []*pb.PortState
	for _, p := range ports {
		if p.Number == 0 {
			continue
		}
		found, listed := listings[p.Protocol]
		if !listed {
			found.listeners, found.err = host.Listeners(p.Carrier().Protocol)
			listings[p.Protocol] = found
		}
		state := &pb.PortState{Port: p.Proto(), MaybeServed: found.err != nil || forwarded(p)}
		for _, listener := range found.listeners {
			if addr := listener.Addr.Addr().String(); listener.Addr.Port() == p.Number && !slices.Contains(state.Listeners, addr) {
				state.Listeners = append(state.Listeners, addr)
			}
		}
		if state.GetMaybeServed() || len(state.GetListeners()) > 0 {
			states = append(states, state)
		}
	}
	return states
}

// forwarding returns the test of whether the firewall sends one of ports elsewhere, such as to a
// container. Where it cannot be told, a port is taken for free only if a stand-in is wanted on it.
func forwarding(ports, standIns []port.Port) func(port.Port) bool {
	never := func(port.Port) bool { return false }
	if !slices.ContainsFunc(ports, func(p port.Port) bool { return p.Number != 0 }) {
		return never // A large ruleset is slow to read.
	}
	ruleset, rulesErr := firewall.Read()
	links, linksErr := host.Links()
	if rulesErr != nil || linksErr != nil {
		return never
	}
	described := topology.NewHost(&pb.Host{Links: links})
	return func(p port.Port) bool {
		return slices.ContainsFunc(described.Addresses, func(own topology.Address) bool {
			if !own.Global() || described.Reach(own.Link) == topology.Internal {
				return false
			}
			const anySourcePort = 40000
			action := ruleset.Trace(firewall.Packet{
				Direction: firewall.Inbound, Protocol: p.Protocol, Devices: []firewall.Device{deviceOf(own.Link)},
				Source: netip.AddrPortFrom(own.Addr().Next(), anySourcePort), Destination: netip.AddrPortFrom(own.Addr(), p.Number),
			}).GetAction()
			return action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT ||
				action == pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED && !slices.Contains(standIns, p)
		})
	}
}
