package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Scope is a request's choice of paths, parsed. Bind applies it to the nodes.
type Scope struct {
	Spec *pb.Spec
	// Ranges is the ports of all rules.
	Ranges       []port.Range
	Targets      []Target
	Balancers    []netip.Addr
	Interfaces   []string
	Pair         *pb.Pair // nil for all pairs
	AllAddresses bool
	WholeRanges  bool
	// Sample is the peers of each node, or zero for all. SampleSeed picks them.
	Sample, SampleSeed uint32
	// Recheck is the pairs that a sample has beside those.
	Recheck []*pb.Pair

	rules     []Rule
	networks  []Network
	within    []netip.Prefix // what --network keeps to
	vips      []netip.Addr
	excluded  []netip.Prefix
	only      []string
	noStandIn bool
}

// Network is a prefix in which some nodes must have an address.
type Network struct {
	*pb.Network
	Prefix  netip.Prefix
	Members *roster.Set // once bound
}

// ParseScope checks a request. Its errors speak of probemeshctl's flags.
func ParseScope(request *pb.Request) (Scope, error) {
	s := Scope{
		Spec: request.GetSpec(), Interfaces: request.GetInterfaces(), Pair: request.GetPair(),
		AllAddresses: request.GetAllAddresses(), WholeRanges: request.GetWholeRanges(), only: request.GetOnly(),
		noStandIn: request.GetNoStandIn(), Sample: request.GetSample(), SampleSeed: request.GetSampleSeed(), Recheck: request.GetRecheck(),
	}
	for _, parse := range []func(*pb.Request) error{s.parseNetworks, s.parseRules, s.parseAddresses, s.parseBalancers, s.parseTargets, s.checkPair, s.checkSample} {
		if err := parse(request); err != nil {
			return s, err
		}
	}
	return s, s.checkPortCount()
}

func (s *Scope) parseNetworks(request *pb.Request) (err error) {
	if s.within, err = topology.ParseNetworks(request.GetNetworks()); err != nil {
		return fmt.Errorf("--network: %w", err)
	}
	for _, network := range s.Spec.GetNetworks() {
		prefixes, err := topology.ParseNetworks([]string{network.GetCidr()})
		if err != nil {
			return fmt.Errorf("%s: %w", network.GetOrigin(), err)
		}
		s.networks = append(s.networks, Network{Network: network, Prefix: prefixes[0]})
	}
	return nil
}

func (s *Scope) parseAddresses(*pb.Request) (err error) {
	if s.excluded, err = topology.ParseNetworks(s.Spec.GetExclude()); err != nil {
		return fmt.Errorf("the spec's exclude: %w", err)
	}
	if _, err = topology.ParseNetworks(each.Map(s.Spec.GetClusterRanges(), (*pb.ClusterRange).GetCidr)); err != nil {
		return fmt.Errorf("the spec's pod and service ranges: %w", err)
	}
	for _, text := range s.Spec.GetVips() {
		vip, err := netip.ParseAddr(text)
		if err != nil {
			return fmt.Errorf("the spec's vips: %q is not an address", text)
		}
		s.vips = append(s.vips, vip)
	}
	for _, record := range s.Spec.GetNodes() {
		for _, text := range record.GetAddresses() {
			if _, err := netip.ParseAddr(text); err != nil {
				return fmt.Errorf("%s: %q is not an address", record.GetOrigin(), text)
			}
		}
	}
	if err := checkPublicAddresses(s.Spec.GetNodes()); err != nil {
		return err
	}
	for _, waiver := range s.Spec.GetWaivers() {
		if _, err := port.ParseAll(waiver.GetPorts()); err != nil {
			return fmt.Errorf("%s: %w", waiver.GetOrigin(), err)
		}
		if waiver.GetCode() == "" || waiver.GetReason() == "" {
			return fmt.Errorf("%s: a waiver needs a code and a reason", waiver.GetOrigin())
		}
		if _, err := time.Parse(time.DateOnly, waiver.GetExpires()); err != nil && waiver.GetExpires() != "" {
			return fmt.Errorf("%s: a waiver expires on a day such as 2027-05-31, not %q", waiver.GetOrigin(), waiver.GetExpires())
		}
	}
	return nil
}

func (s *Scope) checkPair(request *pb.Request) error {
	switch pair := s.Pair; {
	case pair == nil && request.GetCapture():
		return errors.New("packets can be captured for one pair only; use `probe SRC DST --pcap FILE`")
	case pair == nil:
		return nil
	case pair.GetSource() == "" || pair.GetDestination() == "":
		return errors.New("a pair needs the names of two nodes; `probemeshctl nodes` lists them")
	case strings.EqualFold(pair.GetSource(), pair.GetDestination()):
		return fmt.Errorf("%s is both source and destination; name two different nodes", pair.GetSource())
	case s.Spec != nil && request.GetCluster() == nil || len(s.only) > 0: // A cluster's has only the two nodes.
		return errors.New("a pair takes no spec; use `check --only NODE`")
	}
	return nil
}

func (s *Scope) checkSample(request *pb.Request) error {
	switch {
	case s.Sample > 0 && s.Pair != nil:
		return errors.New("a pair cannot be sampled; leave out --sample")
	case s.Sample == 0 && request != nil && request.SampleSeed != nil:
		return errors.New("--sample-seed picks a sample; give --sample with the number of peers too")
	}
	return nil
}

// KeepsToNetworks reports whether only the addresses in some networks are checked.
func (s *Scope) KeepsToNetworks() bool { return len(s.within)+len(s.networks) > 0 }

func contains(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}
