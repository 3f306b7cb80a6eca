package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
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

// tunnelNotes qualifies a pass of a protocol without ports. Connection tracking keeps one entry for
// both of its directions, so no probe can tell a firewall that is open from one that admits replies.
func (d *diagnosis) tunnelNotes() []string {
	if !slices.ContainsFunc(d.Report.GetRows(), func(row *pb.Row) bool {
		return slices.ContainsFunc(port.FromProtos(row.GetPorts()), port.Port.IsBare)
	}) {
		return nil
	}
	var passed []port.Port
	for p := range d.Paths() {
		if p.Port.IsBare() && !slices.Contains(passed, p.Port) && d.Works(p) {
			passed = append(passed, p.Port)
		}
	}
	if passed == nil {
		return nil
	}
	return []string{fmt.Sprintf("Probes of %s can pass a stateful firewall as replies to those sent the other way. "+
		"If there is one between the hosts, or on a host whose agent cannot read its rules, see that it allows both directions.",
		words.List(port.Strings(passed)))}
}
