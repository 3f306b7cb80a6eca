package standin

import (
	"slices"
	"sync"
	"syscall"

	"github.com/probemesh/probemesh/agent/internal/steer"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Steered is one run's stand-in for any number of ports, none of which it binds.
type Steered struct {
	steering  *steer.Steering
	listeners []*listener
}

// CanSteer reports whether the kernel and the agent's capabilities allow Steer.
var CanSteer = sync.OnceValue(func() bool {
	trial, err := NewPool(1).Steer(wire.Interest{}, []port.Port{port.TCP(0)}, nil)
	if err == nil {
		trial.Close()
	}
	return err == nil
})

// Steer has a run's flows to some ports answered, whatever else holds them. Those on spoken answer
// TLS and HTTP.
func (p *Pool) Steer(run wire.Interest, ports, spoken []port.Port) (_ *Steered, err error) {
	s := new(Steered)
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	spoken = each.Where(spoken, func(one port.Port) bool { return slices.Contains(ports, one) })
	config := steer.Config{Mark: run.Mark, Ports: ports, Spoken: spoken, Sockets: map[steer.Kind]syscall.RawConn{}}
	runs := audience{marks: []wire.Mark{run.Mark}}
	if len(spoken) > 0 {
		runs.speaking = runs.marks
	}
	for _, socket := range []struct {
		kind    steer.Kind
		needed  bool
		port    port.Port
		options []option
	}{
		{steer.Handshakes, slices.ContainsFunc(ports, port.Port.IsTCP), port.TCP(0), []option{signed, lazy}},
		{steer.Exchanges, len(spoken) > 0, port.TCP(0), nil},
		{steer.Datagrams, slices.ContainsFunc(ports, port.Port.IsUDP), port.UDP(0), nil},
	} {
		if !socket.needed {
			continue
		}
		opened, err := p.listenApart(socket.port, run.Ports, runs, socket.options)
		if err != nil {
			return nil, err
		}
		s.listeners, config.Sockets[socket.kind] = append(s.listeners, opened), opened.raw
	}
	s.steering, err = steer.Start(config)
	return s, err
}

// SteerFlows has the run's handshakes on some TCP ports answered, and some flows to them even if they bear no mark.
func (p *Pool) SteerFlows(run wire.Interest, ports []port.Port, flows []wire.Flow) (*Steered, error) {
	opened, err := p.listenApart(port.TCP(0), run.Ports, audience{steeredFrom: ports}, []option{signed, lazy})
	if err != nil {
		return nil, err
	}
	steering, err := steer.Start(steer.Config{Mark: run.Mark, Ports: ports, Flows: flows, Sockets: map[steer.Kind]syscall.RawConn{steer.Handshakes: opened.raw}})
	if err != nil {
		opened.close()
		return nil, err
	}
	return &Steered{steering, []*listener{opened}}, nil
}

// listenApart lets the kernel pick a port, and asks again if that is one under test.
func (p *Pool) listenApart(anyPort port.Port, tested []port.Port, runs audience, options []option) (opened *listener, err error) {
	const attempts = 8
	for attempt := 1; ; attempt++ {
		// The witness notes what arrives.
		opened, err = listen(anyPort, runs, p.talks, func(wire.Flow) {}, options...)
		if err != nil || !slices.Contains(tested, opened.port) || attempt == attempts {
			return opened, err
		}
		opened.close()
	}
}

// Close ends the stand-in.
func (s *Steered) Close() {
	if s.steering != nil {
		s.steering.Close()
	}
	for _, l := range s.listeners {
		l.close()
	}
}
