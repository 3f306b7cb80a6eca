package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// vanished returns the padded probes that were lost for no known reason.
func (d *diagnosis) vanished() []*probe {
	return each.Where(d.probes, func(p *probe) bool { return p.Vanished() && d.blame[p] == nil })
}

// undersizedLinks finds where the MTU that a network is declared to have is not met.
func undersizedLinks(d *diagnosis) {
	vanished := d.vanished()
	for _, group := range each.GroupBy(each.Where(d.Endpoints, d.undersized), deviceOf) {
		least, network := d.policy.MTU(d.member(group.Key.node), group.Items[0].Addr())
		finding := group.Key.finding()
		finding.Message = fmt.Sprintf("%s has MTU %d, and %s needs %d", group.Key, group.Key.link.GetMtu(), network.Prefix, least)
		finding.Evidence = []string{network.GetOrigin() + " asks for that MTU."}
		lost := each.Where(vanished, func(p *probe) bool {
			return slices.Contains(group.Items, p.Destination) && p.Size() > int(p.Destination.Link.GetMtu())
		})
		if len(lost) > 0 {
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s larger than that never arrived.", words.Count(len(lost), "packet")))
		}
		finding.Remedy = fmt.Sprintf("Set MTU %d on it and on %s.", least, switchPort(cables(group.Items[0])...))
		d.explain(d.fail(MTUMismatch, finding), lost).taints = func(p path) bool { return slices.ContainsFunc(group.Items, p.Touches) }
	}

	narrowed := each.Where(d.probes, func(p *probe) bool {
		least, _ := d.policy.MTU(d.member(p.Source.Node), p.Source.Addr())
		return p.ReportedMTU() > 0 && p.ReportedMTU() < int(least) && !d.undersized(p.Destination)
	})
	for _, group := range each.GroupBy(narrowed, func(p *probe) string { return p.Trace.GetAtSource().GetErrorFrom() }) {
		sample, ways := group.Items[0], setOf(each.Map(group.Items, (*probe).Pair))
		least, network := d.policy.MTU(d.member(sample.Source.Node), sample.Source.Addr())
		d.explain(d.fail(MTUMismatch, &pb.Finding{
			Message:  fmt.Sprintf("the router %s carries only %d bytes, and %s needs %d", group.Key, sample.ReportedMTU(), network.Prefix, least),
			Evidence: []string{fmt.Sprintf(`It answers "too big" on the way from %s to %s.`, sample.Source.Addr(), sample.Destination.Addr())},
			Remedy:   "Raise the MTU on that router's links, or lower the one at " + network.GetOrigin() + ".",
		}), group.Items).taints = func(p path) bool { return ways[p.Pair()] }
	}
}

func (d *diagnosis) undersized(e *endpoint) bool {
	least, _ := d.policy.MTU(d.member(e.Node), e.Addr())
	return e.Link.GetMtu() < least
}

// mtuMismatches finds neighbours with different MTUs. The odd ones are the minority, or else the smaller.
func mtuMismatches(d *diagnosis) {
	vanished := d.vanished()
	voters := each.Where(d.Endpoints, func(e *endpoint) bool { return !d.undersized(e) })
	for _, group := range each.GroupBy(voters, deviceOf) {
		e, mtu := group.Items[0], group.Key.link.GetMtu()
		neighbors := each.Distinct(each.Where(voters,
			func(peer *endpoint) bool { return slices.ContainsFunc(group.Items, peer.OnLinkWith) }), deviceOf)
		votes := each.GroupBy(neighbors, func(v device) uint32 { return v.link.GetMtu() })
		usual := slices.MaxFunc(votes, func(a, b each.Group[uint32, device]) int {
			return (len(a.Items)-len(b.Items))<<20 + int(a.Key) - int(b.Key)
		})
		if usual.Key == mtu {
			continue
		}
		oversized := each.Where(vanished, func(p *probe) bool {
			return slices.ContainsFunc(group.Items, p.Touches) && p.Source.OnLinkWith(p.Destination) && p.Size() > int(p.Destination.Link.GetMtu())
		})
		if len(oversized) < evidence.ConvincingLosses {
			oversized = nil
		}
		others := each.Map(usual.Items, func(v device) *node { return v.node })
		finding := group.Key.finding()
		finding.Peers = sortedNames(others)
		finding.Message = fmt.Sprintf("%s has MTU %d, and its neighbours on %s have %d", group.Key, mtu, e.Masked(), usual.Key)
		finding.Evidence = []string{fmt.Sprintf("%s %s MTU %d.", nodeList(others), pick(len(others) == 1, "has", "have"), usual.Key)}
		if oversized != nil {
			finding.Evidence = append(finding.Evidence,
				fmt.Sprintf("Packets larger than %d bytes are lost between them. TCP agrees on the smaller size; UDP and overlays do not.", min(mtu, usual.Key)))
		}
		finding.Remedy = "Set one MTU on every interface and switch port of the segment."
		d.failIfHarmful(MTUMismatch, finding, oversized)
	}
}

// blackHoles explains the ways on which packets above some size vanish without a word.
func blackHoles(d *diagnosis) {
	vanished := d.withoutReported(d.vanished())
	unexplained, limits, largest := setOf(vanished), map[pair][]evidence.Limit{}, map[pair]int{}
	for _, ladder := range d.Ladders() {
		if limit, found := ladder.Limit(); found && d.confirms(ladder, limit.Carried, unexplained) {
			limits[ladder.Pair()] = append(limits[ladder.Pair()], limit)
		}
	}
	for _, p := range each.Where(d.probes, (*probe).Carried) {
		largest[p.Pair()] = max(largest[p.Pair()], p.Size())
	}
	lost := each.Where(vanished, func(p *probe) bool {
		if measured := limits[p.Pair()]; measured != nil {
			return p.Size() > evidence.Tightest(measured).Carried
		}
		return p.Size() > largest[p.Pair()]
	})

	var failures []failure
	for _, network := range each.GroupBy(lost, networkOf) {
		failures = append(failures, d.newFailure(network.Items, (*probe).Pair, func(way pair) bool { return largest[way] > 0 }))
	}
	for _, c := range cuts(failures, anyMirror) {
		measured := slices.Concat(each.Map(each.Distinct(c.probes, (*probe).Pair), func(way pair) []evidence.Limit { return limits[way] })...)
		if len(measured) > 0 { // Otherwise the losses were chance, or it is the padding that is refused.
			d.blackHole(c, evidence.Tightest(measured), largest)
		}
	}
}

// withoutReported leaves out the probes whose "too big" was sent, or may have been, and was lost to
// another fault.
func (d *diagnosis) withoutReported(vanished []*probe) []*probe {
	reported := map[pair]int{}
	for _, p := range d.probes {
		if mtu := p.ReportedMTU(); mtu > 0 && (reported[p.Pair()] == 0 || mtu < reported[p.Pair()]) {
			reported[p.Pair()] = mtu
		}
	}
	return each.Where(vanished, func(p *probe) bool {
		deaf := !p.Source.OnLinkWith(p.Destination) && d.found(p.Source.Node, p.Source.Link, LinkLoss) != nil
		return !deaf && (reported[p.Pair()] == 0 || p.Size() <= reported[p.Pair()])
	})
}

// confirms reports whether a ladder's losses above its limit are unexplained, and more than the
// pair's loss of smaller packets would cause by chance.
func (d *diagnosis) confirms(ladder evidence.Ladder, limit int, unexplained map[*probe]bool) bool {
	above := each.Count(ladder.Probes, func(p *probe) bool { return unexplained[p] && p.Size() > limit })
	smaller := each.Where(d.legsFrom[ladder.Source], func(l leg) bool {
		return l.To == ladder.Destination && l.Probe.Size() <= limit && (l.Probe.Padded() || d.channels[channelOf(l)].delivered)
	})
	loss := rateOf(smaller, isLost)
	if above < evidence.ConvincingLosses || loss.hits == 0 {
		return above >= evidence.ConvincingLosses
	}
	// On a lossy way, one larger packet that arrived outweighs any run of losses: a rate limit makes those too.
	contradicted := slices.ContainsFunc(d.legsFrom[ladder.Source], func(l leg) bool {
		return l.To == ladder.Destination && l.Probe.Size() > limit && l.Probe.Carried()
	})
	return !contradicted && chanceOfExcess(rate{above, above}, loss) < conviction/10
}

func (d *diagnosis) blackHole(c *cut, limit evidence.Limit, largest map[pair]int) {
	sample := slices.MaxFunc(c.probes, func(a, b *probe) int { return a.Size() - b.Size() })
	finding := c.finding()
	finding.Message = fmt.Sprintf("packets above %d bytes vanish %s", limit.AtMost(), c.where())
	finding.Evidence = []string{fmt.Sprintf("%d bytes arrive on %s; %s of up to %d bytes, which the sender's MTU allows, did not.",
		limit.Carried, portList(c.probes), words.Count(len(c.probes), "probe"), sample.Size())}
	finding.Evidence = append(finding.Evidence, uncertainty(limit)...)
	finding.Remedy = fmt.Sprintf("Small packets pass, so port tests succeed and TLS hangs. Raise the MTU on that way, or lower the hosts' to %d.", limit.Carried)
	hub, egress, ingress := c.hub()
	if hub != nil && len(c.edges) > 2 || hub != nil && egress != ingress && len(c.edges) > 1 {
		finding.Remedy += " Start at " + switchPort(cables(ownEnd(hub, sample.Path))...) + "."
	}
	switch {
	case slices.ContainsFunc(c.probes, func(p *probe) bool { return p.Trace.GetAtSource().GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_TOO_BIG }):
		finding.Evidence = append(finding.Evidence, `A router sends ICMP "too big", and the sender's own firewall drops it.`)
		finding.Remedy = `Accept ICMP "fragmentation needed" and "packet too big" on the senders.`
	case sample.Place.Filtered():
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("They are discarded on %s itself.", filterOf(sample).node.GetName()))
		finding.Remedy = "Look for a rule on packet length in that host's firewall."
	default:
		finding.Evidence = append(finding.Evidence, `No ICMP "too big" comes back, so path MTU discovery cannot help.`)
	}
	if largest[sample.Pair()] >= limit.Vanished {
		finding.Evidence = append(finding.Evidence, "Other flows carry larger packets, so one of several parallel paths is narrow.")
	}

	if mss := d.clampedMSS(sample.Pair()); mss > 0 && mss+tcpOverhead(sample.Source) <= limit.Carried && !d.checksUDP(sample.Pair()) {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("The network clamps the MSS to %d, so TCP is safe. UDP and overlays are not.", mss))
		d.explain(d.warn(MTUBlackhole, finding), c.probes)
		return
	}
	ways := setOf(each.Map(c.probes, (*probe).Pair))
	hole := d.explain(d.fail(MTUBlackhole, finding), c.probes)
	hole.sizeLimit = limit.Carried
	hole.taints = func(p path) bool {
		if hub != nil && len(c.edges) > 2 { // Only some of its peers were sampled.
			return egress && crosses(p, ownEnd(hub, sample.Path), true) || ingress && crosses(p, ownEnd(hub, sample.Path), false)
		}
		return ways[p.Pair()] || !p.Port.IsOneWay() && ways[p.Pair().Reverse()]
	}
}

// uncertainty returns a line of evidence if a limit is not known to the byte.
func uncertainty(limit evidence.Limit) []string {
	if limit.Exact() {
		return nil
	}
	return []string{fmt.Sprintf("The search for the exact size did not finish: the limit is between %d and %d bytes.", limit.Carried, limit.AtMost())}
}

func (d *diagnosis) clampedMSS(way pair) int {
	mss := 0
	for _, l := range d.legsFrom[way.From] {
		if l.To == way.To && !l.Reply {
			mss = max(mss, int(l.Probe.Trace.GetAtDestination().GetRequest().GetClampedMss()))
		}
	}
	return mss
}

func (d *diagnosis) checksUDP(way pair) bool {
	return slices.ContainsFunc(d.Between(way), func(p path) bool { return p.Port.IsOneWay() })
}

func tcpOverhead(e *endpoint) int {
	if e.Addr().Is4() {
		return 40
	}
	return 60
}
