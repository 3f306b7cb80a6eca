package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/topology"
)

const (
	// RangeSample is how many ports of a range are probed.
	RangeSample = 16
	// MostPorts bounds the ports of one run.
	MostPorts = 256
)

// Scope is a request's choice of paths, parsed.
type Scope struct {
	Ranges       []port.Range
	Networks     []netip.Prefix
	Interfaces   []string
	Pair         *pb.Pair // nil for all pairs
	AllAddresses bool
}

// ParseScope checks a request. Its errors speak of probemeshctl's flags.
func ParseScope(request *pb.Request) (scope Scope, err error) {
	scope = Scope{Interfaces: request.GetInterfaces(), Pair: request.GetPair(), AllAddresses: request.GetAllAddresses()}
	if scope.Ranges, err = port.ParseAll(request.GetPorts()); err != nil {
		return scope, err
	}
	if len(scope.Ports()) > MostPorts {
		return scope, fmt.Errorf("one run can check at most %d ports; split them over several", MostPorts)
	}
	if scope.Networks, err = topology.ParseNetworks(request.GetNetworks()); err != nil {
		return scope, fmt.Errorf("--network: %w", err)
	}
	switch pair := scope.Pair; {
	case pair == nil && request.GetCapture():
		return scope, errors.New("packets can be captured for one pair only; use `probe SRC DST --pcap FILE`")
	case pair != nil && (pair.GetSource() == "" || pair.GetDestination() == ""):
		return scope, errors.New("a pair needs the names of two nodes; `probemeshctl nodes` lists them")
	case pair != nil && strings.EqualFold(pair.GetSource(), pair.GetDestination()):
		return scope, fmt.Errorf("%s is both source and destination; name two different nodes", pair.GetSource())
	}
	return scope, nil
}

// Ports returns the distinct ports to probe, in the order given.
func (s Scope) Ports() []port.Port {
	var ports []port.Port
	for _, r := range s.Ranges {
		for _, p := range r.Sample(RangeSample) {
			if len(ports) <= MostPorts && !slices.Contains(ports, p) {
				ports = append(ports, p)
			}
		}
	}
	return ports
}

// Named reports whether a port was asked for by its own number. Of a range, the question is only
// whether the firewalls admit it.
func (s Scope) Named(p port.Port) bool {
	return slices.ContainsFunc(s.Ranges, func(r port.Range) bool { return r.Len() == 1 && r.Contains(p) })
}
