package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/probemesh/probemesh/agent/internal/guard"
	"github.com/probemesh/probemesh/agent/internal/resolve"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// flags is the command line as given.
type flags struct {
	tokenFile, name, state, advertise, bind string
	hostEtc                                 string
	join, roles, allowCIDRs, allowPorts     []string
	gossipPort, controlPort                 uint16
	maxRate                                 uint32
}

// settings is the command line once checked.
type settings struct {
	token                   trust.Agent
	tokenFile, hostEtc      string
	name                    string
	roles, seeds            []string
	state                   pb.NodeState
	advertise, bind         netip.Addr // invalid if not given
	gossipPort, controlPort uint16
	policy                  guard.Policy
	maxRate                 uint32
}

func addFlags(set *pflag.FlagSet) *flags {
	f := new(flags)
	set.SortFlags = false
	set.StringVar(&f.tokenFile, "token-file", "", "`file` with the agent token, from probemeshctl init")
	set.StringSliceVar(&f.join, "join", nil, "`address` of another agent; it need not be up yet")
	set.StringVar(&f.name, "name", "", "the node's `name` (default: the host name)")
	set.StringSliceVar(&f.roles, "role", nil, "a `role` of the node, such as control-plane")
	set.StringVar(&f.state, "state", "", "`candidate|joined`; a joined node has no stand-in on its free ports (default: joined if a kubelet runs)")
	set.StringVar(&f.advertise, "advertise", "", "`IP` at which other agents reach this one (default: the one that leads to --join)")
	set.StringVar(&f.bind, "bind", "", "listen on this `IP` only (default: on all)")
	set.Uint16Var(&f.gossipPort, "gossip-port", rpc.GossipPort, "TCP and UDP `port` for gossip")
	set.Uint16Var(&f.controlPort, "control-port", rpc.AgentPort, "TCP `port` for gRPC")
	set.StringSliceVar(&f.allowCIDRs, "allow-cidr", nil, "probe only addresses inside this `CIDR`")
	set.StringSliceVar(&f.allowPorts, "allow-port", nil, "probe and stand in on only this `port` or range")
	set.Uint32Var(&f.maxRate, "max-rate", 0, "send at most this `number` of probes a second, in all runs together (default: as each run asks)")
	set.StringVar(&f.hostEtc, "host-etc", "", "in a container, the `folder` with the host's hosts, resolv.conf and nsswitch.conf")
	return f
}

// nameSyntax leaves out the comma and the colon, which separate names on probemeshctl's command line.
var nameSyntax = regexp.MustCompile(`^[^\pC\pZ,:]+$`)

// longestName is not in nameSyntax, where a count of such a class takes 9 MB to compile.
const longestName = 253

var states = map[string]pb.NodeState{
	"":          pb.NodeState_NODE_STATE_UNSPECIFIED,
	"candidate": pb.NodeState_NODE_STATE_CANDIDATE,
	"joined":    pb.NodeState_NODE_STATE_JOINED,
}

func (f *flags) check() (s settings, err error) {
	s = settings{name: f.name, roles: f.roles, gossipPort: f.gossipPort, controlPort: f.controlPort, maxRate: f.maxRate}
	if s.name == "" {
		if s.name, err = os.Hostname(); err != nil {
			return s, fmt.Errorf("reading the host name: %w; give --name", err)
		}
	}
	for _, name := range slices.Concat([]string{s.name}, s.roles) {
		if !nameSyntax.MatchString(name) || utf8.RuneCountInString(name) > longestName || strings.ToValidUTF8(name, "") != name {
			return s, fmt.Errorf("%q cannot be a name or a role; give --name and --role 1 to 253 characters with no space, comma or colon", name)
		}
	}
	var known bool
	if s.state, known = states[strings.ToLower(f.state)]; !known {
		return s, fmt.Errorf("--state %q: want candidate or joined", f.state)
	}
	if s.gossipPort == 0 || s.controlPort == 0 || s.gossipPort == s.controlPort {
		return s, errors.New("--gossip-port and --control-port must be two different ports from 1 to 65535")
	}
	if s.seeds, err = rpc.HostPorts("--join", f.join, rpc.GossipPort); err != nil {
		return s, err
	}
	if s.bind, err = optionalIP("--bind", f.bind); err != nil {
		return s, err
	}
	if s.advertise, err = optionalIP("--advertise", f.advertise); err != nil {
		return s, err
	}
	if !s.advertise.IsValid() {
		s.advertise = s.bind
	}
	if s.policy.Prefixes, err = topology.ParseNetworks(f.allowCIDRs); err != nil {
		return s, fmt.Errorf("--allow-cidr: %w", err)
	}
	if s.policy.Ports, err = port.ParseAll(f.allowPorts); err != nil {
		return s, fmt.Errorf("--allow-port: %w", err)
	}
	if f.hostEtc != "" {
		if err := resolve.CheckEtc(f.hostEtc); err != nil {
			return s, fmt.Errorf("--host-etc: %w; mount the host's file there", err)
		}
	}
	s.tokenFile, s.hostEtc = f.tokenFile, f.hostEtc
	s.token, err = trust.LoadAgent(f.tokenFile)
	return s, err
}

func optionalIP(flag, text string) (netip.Addr, error) {
	if text == "" {
		return netip.Addr{}, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.IsUnspecified() || addr.IsMulticast() || addr.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%s %q: want one IP address of this host with no port, or leave the flag out", flag, text)
	}
	return addr.Unmap(), nil
}
