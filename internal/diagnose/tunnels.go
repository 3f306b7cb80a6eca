package diagnose

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/each"
)

// tunnelEvidence says what to look for in the rules of a network that loses a tunnel's probes.
func (d *diagnosis) tunnelEvidence(lost []*probe) []string {
	return each.Where(each.Distinct(lost, func(p *probe) string {
		plain := path{Source: p.Source, Destination: p.Destination, Port: p.Port.Carrier()}
		switch {
		case p.Port.IsBare():
			return fmt.Sprintf("%s is IP protocol %d, which no rule for TCP or UDP ports lets through.", p.Port, p.Port.IPProtocol(p.Source.Addr().Is4()))
		case p.Port.IsTunnel() && slices.Contains(d.Between(p.Pair()), plain) && d.Works(plain):
			return fmt.Sprintf("Plain datagrams to %s arrive, so something goes by the tunnel's header.", plain.Port)
		default:
			return ""
		}
	}), func(line string) bool { return line != "" })
}
