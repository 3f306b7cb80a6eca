package diagnose

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func networkOf(p *probe) string { return p.Source.Network }

func lostBetweenHosts(p *probe) bool { return p.Place.OnWire() || p.Place.Stalled() }

// networkBlocks explains the channels on which nothing arrives.
func networkBlocks(d *diagnosis) {
	type subject struct {
		network string
		stream
	}
	subjectOf := func(p *probe) subject { return subject{networkOf(p), stream{p.Port, p.Place.OnReturn()}} }
	dead := d.openWhere(func(p *probe) bool {
		return p.Place.OnWire() && d.channels[channel{p.Way(), subjectOf(p).stream}].dead(1)
	})
	var failures []failure
	for _, group := range each.GroupBy(dead, subjectOf) {
		failures = append(failures, d.newFailure(group.Items, (*probe).Way,
			func(way pair) bool { return d.carries(channel{way, group.Key.stream}) }))
	}
	for _, c := range cuts(failures, func(a, b *cut) bool { return portList(a.probes) == portList(b.probes) }) {
		// A way that is dead takes ARP with it, for both directions.
		edges := setOf(c.edges)
		stalls := d.openWhere(func(p *probe) bool {
			way := p.Way()
			return p.Place.Stalled() && (edges[edgeOf(way)] && !d.reaches(way) || edges[edgeOf(way.Reverse())] && !d.reaches(way.Reverse()))
		})
		finding := c.finding()
		finding.Message = fmt.Sprintf("%s %s lost %s", d.blockedTraffic(c), pick(len(each.Distinct(c.probes, portOf)) > 1 ||
			onlyAnswers(c), "are", "is"), c.where())
		finding.Evidence = blockedEvidence(c, stalls)
		if slices.ContainsFunc(c.probes, func(p *probe) bool { return d.distrusted[p.Path] }) {
			finding.Evidence = append(finding.Evidence, "A bare SYN does get through, so something goes by the options or the TTL of a real one.")
		}
		finding.Evidence = append(finding.Evidence, d.tunnelEvidence(c.probes)...)
		finding.Remedy = "Check the ACLs, security groups and firewalls between the hosts."
		if len(stalls) > 0 || solicitsInVain(c.probes[0].Way().From) {
			finding.Remedy = "Even " + resolution(c.probes[0].Source) + " fails, so check the hosts' switch ports and VLANs."
		}
		d.explain(d.fail(NetworkBlock, finding), slices.Concat(c.probes, stalls))
	}
	unresolvedNeighbors(d)
}

func onlyAnswers(c *cut) bool {
	return !slices.ContainsFunc(c.probes, func(p *probe) bool { return !p.Place.OnReturn() })
}

func (d *diagnosis) blockedTraffic(c *cut) string {
	return pick(onlyAnswers(c), "the answers of ", "") + d.portsAsAsked(c.probes)
}

// finding starts a finding on the cut's hub, if it has one.
func (c *cut) finding() *pb.Finding {
	hub, egress, ingress := c.hub()
	if hub == nil {
		return new(pb.Finding)
	}
	finding := &pb.Finding{Node: hub.GetName(), Direction: direction(egress, ingress)}
	if links := each.Distinct(c.probes, func(p *probe) *pb.Link { return ownEnd(hub, p.Path).Link }); len(links) == 1 {
		finding.Interface = links[0].GetName()
	}
	return finding
}

// where says between which nodes the cut lies.
func (c *cut) where() string {
	senders, receivers := nodeList(each.Map(c.edges, hubOf(false))), nodeList(each.Map(c.edges, hubOf(true)))
	switch hub, egress, ingress := c.hub(); {
	case egress && ingress && len(c.edges) > 2:
		return "on the way to and from " + hub.GetName()
	case egress && ingress:
		return fmt.Sprintf("both ways between %s and %s", hub.GetName(), peersOf(hub, c.probes))
	case senders == receivers:
		return "on the way between " + senders
	default:
		return fmt.Sprintf("on the way from %s to %s", senders, receivers)
	}
}

func blockedEvidence(c *cut, stalls []*probe) []string {
	var lines []string
	for _, group := range each.GroupBy(c.probes, func(p *probe) evidence.Place { return p.Place }) {
		p := group.Items[0]
		way := p.Way()
		what := words.Count(len(group.Items), pick(p.Place.OnReturn(), "answer", "request")) +
			pick(p.Place.OnReturn(), " to admitted requests", "")
		lines = append(lines, fmt.Sprintf("%s left and never arrived, %sfrom %s (%s) to %s (%s).",
			what, pick(len(c.edges) > 1, "for example ", ""),
			sendingDevice(way.From, group.Items), way.From.Addr(), deviceOf(way.To), way.To.Addr()))
	}
	if i := slices.IndexFunc(c.probes, func(p *probe) bool { return answerNames[p.Trace.GetAtSource().GetAnswerKind()] != "" }); i >= 0 {
		seen := c.probes[i].Trace.GetAtSource()
		lines = append(lines, fmt.Sprintf("%s answers with %s.",
			pick(seen.GetErrorFrom() == "", "Something on the way", seen.GetErrorFrom()), answerNames[seen.GetAnswerKind()]))
	}
	if len(stalls) > 0 {
		lines = append(lines, "It takes "+resolution(stalls[0].Source)+" with it, so neither side can connect.")
	}
	if hub, egress, ingress := c.hub(); hub != nil && egress != ingress && !onlyAnswers(c) && len(stalls) == 0 && c.reverseWorks() {
		lines = append(lines, "The same traffic in the other direction arrives.")
	}
	return lines
}

func (c *cut) reverseWorks() bool {
	return !slices.ContainsFunc(c.edges, func(e edge) bool { return !c.failures[0].works(e.reverse()) })
}

// sendingDevice names an endpoint's interface, with the slaves that its lost packets left by.
func sendingDevice(e *endpoint, lost []*probe) string {
	var slaves []string
	for _, p := range lost {
		for _, l := range each.Where(p.Legs(), func(l leg) bool { return l.Lost && l.From == e }) {
			slaves = append(slaves, l.Out...)
		}
	}
	slices.Sort(slaves)
	return deviceOf(e).String() + pick(slaves == nil, "", " by "+strings.Join(slices.Compact(slaves), " and "))
}

// unresolvedNeighbors explains the paths on which only ARP or neighbour discovery is known to fail.
func unresolvedNeighbors(d *diagnosis) {
	stuck := d.openWhere(func(p *probe) bool {
		return p.Place.Stalled() && !d.Works(p.Path) && !slices.ContainsFunc(d.Between(p.Pair()), d.Works)
	})
	var failures []failure
	for _, network := range each.GroupBy(stuck, networkOf) {
		failures = append(failures, d.newFailure(network.Items, (*probe).Way,
			func(way pair) bool { return slices.ContainsFunc(d.Between(way), d.Works) }))
	}
	for _, c := range cuts(failures, anyMirror) {
		sample, finding := c.probes[0], c.finding()
		finding.Message = fmt.Sprintf("%s gets no answer %s", resolution(sample.Source), c.where())
		finding.Evidence = []string{fmt.Sprintf("%s never left: %s could not learn the MAC of %s.", words.Count(len(c.probes), "packet"),
			deviceOf(sample.Way().From), pick(waitsForGateway(sample), "its gateway "+gatewayOf(sample), sample.Way().To.Addr().String()))}
		if d.reaches(sample.Way()) {
			finding.Evidence = append(finding.Evidence, "Frames sent straight to the peer's MAC arrive.")
		}
		finding.Remedy = "Check ARP inspection and suppression on the switches, and arp_ignore and the ARP and ICMPv6 filters of the hosts."
		d.explain(d.fail(NetworkBlock, finding), c.probes)
	}
}
