package plan

import (
	"errors"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Speech returns what the rule asks to be spoken on a port.
func (r Rule) Speech(p port.Port) pb.Speech { return port.SpeechOn(p, r.Ranges) }

func (r Rule) speaksOn(p port.Port) bool { return r.Speech(p) != pb.Speech_SPEECH_UNSPECIFIED }

func (r Rule) speechMistake() error {
	spoken := each.Where(r.Ranges, port.Range.Speaks)
	for _, ports := range spoken {
		if ports.Len() > RangeSample {
			return fmt.Errorf("%s: an exchange is for a service's own ports; name at most %d, or write the range with tcp", ports, RangeSample)
		}
		if i := slices.IndexFunc(spoken, func(other port.Range) bool { return other.Overlaps(ports) && other.Speech != ports.Speech }); i >= 0 {
			return fmt.Errorf("%s and %s ask one port for two protocols; keep the one that the service speaks", ports, spoken[i])
		}
	}
	hasTLS := slices.ContainsFunc(spoken, func(ports port.Range) bool { return ports.Speech == pb.Speech_SPEECH_TLS })
	if r.GetCaPem() != "" && (!hasTLS || evidence.Bars(r.GetExpect())) {
		return errors.New("ca: the rule has no certificate to verify; have it expect a port such as 6443/tls to be open or serving, or remove ca")
	}
	return nil
}

// Authorities returns, in PEM, what a demand's rules give to verify the certificate on a port.
func (p *Policy) Authorities(demand *pb.Demand, on port.Port) (pem string) {
	for _, i := range demand.GetRules() {
		if p.Rules[i].Speech(on) == pb.Speech_SPEECH_TLS {
			pem += p.Rules[i].GetCaPem()
		}
	}
	return pem
}

// Authorities is Policy.Authorities for the plan's rows.
func (p Plan) Authorities(demand *pb.Demand, on port.Port) string {
	return p.policy.Authorities(demand, on)
}
