package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/tunnels"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// networkBlocks explains the channels on which nothing arrives.
func networkBlocks(c *check.Case) (found []*finding.Finding) {
	type subject struct {
		network string
		evidence.Stream
	}
	dead := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.OnWire() && c.Dead(p.Channel(), 1) })
	var failures []cut.Failure
	for _, group := range each.GroupBy(dead, func(p *evidence.Probe) subject { return subject{p.Source.Network, p.Channel().Stream} }) {
		carries := func(way evidence.Pair) bool { return c.Carries(evidence.Channel{Pair: way, Stream: group.Key.Stream}) }
		failures = append(failures, cut.Failure{Probes: group.Items, Way: (*evidence.Probe).Way, Works: carries})
	}
	samePorts := func(a, b *cut.Cut) bool { return say.Ports(a.Probes) == say.Ports(b.Probes) }
	for _, block := range cut.Find(c.Evidence, failures, samePorts) {
		// A way that is dead takes ARP with it, for both directions.
		crosses := block.Crossings()
		isDead := func(way evidence.Pair) bool { return crosses(way) && !c.Reaches(way) }
		stalls := c.Unclaimed(func(p *evidence.Probe) bool {
			return p.LastSeen.Stalled() && (isDead(p.Way()) || isDead(p.Way().Reverse()))
		})
		f := describeBlock(c, block, stalls)
		found, c = append(found, f), c.With(f)
	}
	return found
}

func describeBlock(c *check.Case, block *cut.Cut, stalls []*evidence.Probe) *finding.Finding {
	lost := block.Probes
	verb := words.Agree(len(check.PortsOf(lost)), "is", "are")
	if onlyAnswers(lost) {
		verb = "are"
	}
	f := &finding.Finding{
		Code: finding.NetworkBlock, Where: block.Place(), Claims: slices.Concat(lost, stalls),
		Message: fmt.Sprintf("%s %s lost %s", traffic(c, lost), verb, block.Where()),
		Remedy:  "Check the ACLs, security groups and firewalls between the hosts.",
	}
	for _, alike := range each.GroupBy(lost, func(p *evidence.Probe) evidence.Location { return p.LastSeen }) {
		f.Evidence = append(f.Evidence, neverArrivedLine(alike.Items, block.Edges()))
	}
	f.Evidence = append(f.Evidence, answeredByLine(lost))
	switch hub, egress, ingress := block.Hub(); {
	case len(stalls) > 0:
		f.Evidence = append(f.Evidence, "It takes "+say.Resolution(stalls[0].Source.Addr())+" with it, so neither side can connect.")
	case hub != nil && egress != ingress && !onlyAnswers(lost) && block.ReverseWorks():
		f.Evidence = append(f.Evidence, "The same traffic in the other direction arrives.")
	}
	if slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return c.Distrusted(p.Path) }) {
		f.Evidence = append(f.Evidence, "A bare SYN does get through, so something goes by the options or the TTL of a real one.")
	}
	f.Evidence = append(f.Evidence, tunnels.Hints(c, lost)...)
	if len(stalls) > 0 || solicitsInVain(lost[0].Way().From) {
		f.Remedy = "Even " + say.Resolution(lost[0].Source.Addr()) + " fails, so check the hosts' switch ports and VLANs."
	}
	if link := lost[0].Way().From.Link; topology.IsTunnel(link) {
		f.Remedy = say.CheckTunnel(link)
	}
	return f
}

func neverArrivedLine(alike []*evidence.Probe, edges int) string {
	what, way := words.Count(len(alike), "request"), alike[0].Way()
	if alike[0].LastSeen.OnReturn() {
		what = words.Count(len(alike), "answer") + " to admitted requests"
	}
	where := fmt.Sprintf("from %s (%s) to %s (%s)", sendingDevice(way.From, alike), way.From.Addr(), way.To.Device(), way.To.Addr())
	if edges > 1 {
		where = "for example " + where
	}
	return fmt.Sprintf("%s left and never arrived, %s.", what, where)
}

func answeredByLine(lost []*evidence.Probe) string {
	for _, p := range lost {
		seen := p.Trace.GetAtSource()
		if answer := say.Answer(seen.GetAnswerKind()); answer != "" {
			return fmt.Sprintf("%s answers with %s.", cmp.Or(seen.GetErrorFrom(), "Something on the way"), answer)
		}
	}
	return ""
}

// sendingDevice names an endpoint's interface, with the slaves that its lost packets left by.
func sendingDevice(e *evidence.Endpoint, lost []*evidence.Probe) string {
	var used []string
	for _, p := range lost {
		for _, l := range p.Legs() {
			if l.Lost && l.From == e {
				used = append(used, l.Out()...)
			}
		}
	}
	if len(used) == 0 {
		return e.Device().String()
	}
	slices.Sort(used)
	return e.Device().String() + " by " + strings.Join(slices.Compact(used), " and ")
}

// unresolvedNeighbors explains the paths on which only ARP or neighbour discovery is known to fail.
func unresolvedNeighbors(c *check.Case) (found []*finding.Finding) {
	stuck := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && !c.AnyWorks(p.Way()) })
	for _, block := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: stuck, Way: (*evidence.Probe).Way, Works: c.AnyWorks}) {
		sample := block.Probes[0]
		sought := sample.Way().To.Addr().String()
		if sample.WaitsForGateway() {
			sought = "its gateway " + sample.Gateway()
		}
		f := &finding.Finding{
			Code: finding.NetworkBlock, Where: block.Place(), Claims: block.Probes,
			Message: fmt.Sprintf("%s gets no answer %s", say.Resolution(sample.Source.Addr()), block.Where()),
			Evidence: []string{fmt.Sprintf("%s never left: %s could not learn the MAC of %s.",
				words.Count(len(block.Probes), "packet"), sample.Way().From.Device(), sought)},
			Remedy: "Check ARP inspection and suppression on the switches, and arp_ignore and the ARP and ICMPv6 filters of the hosts.",
		}
		if c.Reaches(sample.Way()) {
			f.Evidence = append(f.Evidence, "Frames sent straight to the peer's MAC arrive.")
		}
		found = append(found, f)
	}
	return found
}
