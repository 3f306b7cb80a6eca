package plan

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

const (
	// RangeSample is how many ports of a range are probed.
	RangeSample = 16
	// MostPorts bounds the ports of one run.
	MostPorts = 256
	// MostWholePorts does so for a run that samples no range.
	MostWholePorts = 1 << 14
	// MostPathsPerNode bounds the memory that a sweep can claim of an agent.
	MostPathsPerNode = 1 << 18
	// mostExposed bounds the ports in use that are added to the sample of a range that must be blocked.
	mostExposed = 64
	// standbyPorts is how many neighbours of a sampled port may take its place.
	standbyPorts = 3
)

// Sampled reports whether only some ports of a range are probed.
func (s *Scope) Sampled(r port.Range) bool { return r.Len() > RangeSample && !s.WholeRanges }

// Named reports whether a port was asked for by its own number. Of a range, the question is only
// whether the firewalls admit it.
func (s *Scope) Named(p port.Port) bool {
	return slices.ContainsFunc(s.Ranges, func(r port.Range) bool { return r.Len() == 1 && r.Contains(p) })
}

// SampleCandidates returns the ports from which the samples of ranges are drawn.
func (s *Scope) SampleCandidates() []port.Port {
	var candidates []port.Port
	for _, r := range each.Where(s.Ranges, s.Sampled) {
		for _, p := range r.Sample(RangeSample) {
			candidates = append(candidates, around(p, r)...)
		}
	}
	return each.Distinct(candidates, each.Itself)
}

// around returns a port and its nearest neighbours within a range.
func around(p port.Port, r port.Range) []port.Port {
	step := 1
	if int(p.Number)+standbyPorts > int(r.Last) {
		step = -1
	}
	ports := make([]port.Port, standbyPorts+1)
	for i := range ports {
		ports[i] = port.Port{Protocol: p.Protocol, Number: uint16(int(p.Number) + i*step)}
	}
	return ports
}

// portsOf returns the ports to probe for a range. A sample passes over those that are in use.
func (s *Scope) portsOf(r port.Range, used map[port.Port]bool) []port.Port {
	if !s.Sampled(r) {
		return r.Sample(max(r.Len(), RangeSample))
	}
	return each.Distinct(r.Sample(RangeSample), func(p port.Port) port.Port {
		choices := around(p, r)
		return choices[max(slices.IndexFunc(choices, func(choice port.Port) bool { return !used[choice] }), 0)]
	})
}

func (s *Scope) checkPortCount() error {
	most, ports := MostPorts, map[port.Port]bool{}
	if s.WholeRanges {
		most = MostWholePorts
	}
	for _, r := range s.Ranges {
		for _, p := range s.portsOf(r, nil) {
			ports[p] = true
		}
		if len(ports) > most {
			return fmt.Errorf("one run can check at most %d ports; split them over several", most)
		}
	}
	return nil
}

// wantsStandIn reports whether a port of a node should answer the probes that come to it.
func (p *Policy) wantsStandIn(m *roster.Member, wanted port.Port) bool {
	return !p.noStandIn && !m.Joined() && wanted.Number != 0 && !wanted.IsTunnel() && p.Named(wanted)
}

// steers reports whether a node steers the probes for a free port to a stand-in.
func (p *Policy) steers(m *roster.Member, wanted port.Port) bool {
	return p.wantsStandIn(m, wanted) && m.GetHost().GetSteers()
}

// binds reports whether a node binds a free port for a stand-in, which keeps a service from
// starting. That is the last resort: for an exchange, or where there is no witness.
// A node that has not been asked may lack any capability.
func (p *Policy) binds(m *roster.Member, wanted port.Port) bool {
	needed := !m.GetHost().GetRawSockets() || port.SpeechOn(wanted, p.Ranges) != pb.Speech_SPEECH_UNSPECIFIED
	return p.MayBind(m, wanted) && !m.GetHost().GetSteers() && needed
}

// MayBind reports whether a node was declared a candidate, on which a stand-in may hold a free port.
func (p *Policy) MayBind(m *roster.Member, wanted port.Port) bool {
	return p.wantsStandIn(m, wanted) && !m.StateGuessed
}
