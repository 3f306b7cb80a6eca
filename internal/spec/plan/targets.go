package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Target is one of the spec's endpoints, which run no agent.
type Target struct {
	*pb.ExternalEndpoint
	Host   string     // a name in lower case, or an address
	Addr   netip.Addr // valid if Host is an address
	Port   port.Port
	Speech pb.Speech
	Path   string

	// Once bound:
	Sources *roster.Set
	// Excused says that the cluster will bring it up, and no node has joined yet.
	Excused bool
}

// HostPort names the service behind the URL.
func (t Target) HostPort() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port.Number))) }

var schemes = map[string]struct {
	speech pb.Speech
	port   string
}{
	"tcp": {}, "tls": {speech: pb.Speech_SPEECH_TLS}, "http": {pb.Speech_SPEECH_HTTP, "80"}, "https": {pb.Speech_SPEECH_HTTPS, "443"},
}

func (s *Scope) parseTargets(*pb.Request) error {
	for _, endpoint := range s.Spec.GetEndpoints() {
		target, valid := parseTarget(endpoint)
		if !valid {
			return fmt.Errorf("%s: an endpoint needs a tcp, tls, http or https URL with a port, and a host name in ASCII or an address without a zone", endpoint.GetOrigin())
		}
		s.Targets = append(s.Targets, target)
	}
	return nil
}

func parseTarget(endpoint *pb.ExternalEndpoint) (t Target, valid bool) {
	u, err := url.Parse(endpoint.GetUrl())
	if err != nil {
		return t, false
	}
	scheme, known := schemes[u.Scheme]
	number, err := strconv.ParseUint(cmp.Or(u.Port(), scheme.port), 10, 16)
	t = Target{ExternalEndpoint: endpoint, Host: strings.ToLower(u.Hostname()), Port: port.TCP(uint16(number)), Speech: scheme.speech, Path: u.RequestURI()}
	if addr, err := netip.ParseAddr(t.Host); err == nil && addr.Zone() == "" {
		t.Addr, t.Host = addr.Unmap(), addr.Unmap().String()
	}
	return t, known && err == nil && number > 0 && (t.Addr.IsValid() || topology.IsHostName(t.Host))
}

// bindTargets selects the callers. It reports whether any target must answer.
func (p *Policy) bindTargets() (due bool) {
	for _, target := range p.Scope.Targets {
		if target.Sources = p.Select(target.GetFrom()...); len(target.GetFrom()) == 0 {
			target.Sources = p.Select(roster.All)
		}
		if p.Only != nil {
			target.Sources = target.Sources.And(p.Only)
		}
		p.callers = p.callers.Or(target.Sources)
		target.Excused = target.GetOfCluster() && p.Select(roster.Joined).Len() == 0
		p.Targets, due = append(p.Targets, target), due || !target.Excused
	}
	return due
}

// Policy returns what the plan was made from.
func (p Plan) Policy() *Policy { return p.policy }
