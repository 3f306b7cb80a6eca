package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// closeLedger accounts for every lost probe that no rule has claimed.
//
// A loss on a path that has never worked, or has stopped working, is unexplained. The others are put
// to one test at each of their ends: they are noise unless that address has lost more than chance
// would take at the limit on loss, and are then unexplained too.
func closeLedger(c *check.Case, caveats []check.Caveat) (unexplained []*finding.Finding, noise []check.Caveat) {
	left := leftovers(c, caveats)
	lossy := lossyAddresses(c, left)
	onLossyAddress := func(path evidence.Path) bool { return lossy[path.Source] || lossy[path.Destination] }

	lost := onStoppedPaths(c, caveats)
	stopped := each.Set(lost)
	var stray []*evidence.Probe
	for _, p := range each.Where(left.probes, func(p *evidence.Probe) bool { return !stopped[p] }) {
		if p.Ordinary() && !c.Works(p.Path) || onLossyAddress(p.Path) {
			lost = append(lost, p)
		} else {
			stray = append(stray, p)
		}
	}
	missed := each.Where(left.swept, onLossyAddress)
	if len(lost)+len(missed) > 0 {
		unexplained = append(unexplained, unexplainedLoss(lost, missed))
	}
	if strays := len(stray) + len(left.swept) - len(missed); strays > 0 {
		noise = append(noise, check.Note("%s failed on paths that work, too few to show a fault. --thorough sends more.", words.Count(strays, "probe")))
	}
	return unexplained, noise
}

// losses is some of a run's lost probes.
type losses struct {
	probes []*evidence.Probe
	swept  []evidence.Path // whose probe in the sweep vanished
}

// leftovers returns the losses that nothing accounts for. A path has one verdict, so a finding that
// fails it or a caveat that leaves it unchecked accounts for all that was lost on it.
func leftovers(c *check.Case, caveats []check.Caveat) (left losses) {
	excused := map[*evidence.Probe]bool{}
	var covered []finding.PathSet
	for _, caveat := range caveats {
		maps.Copy(excused, each.Set(caveat.Excuses))
		covered = append(covered, caveat.Unchecks)
	}
	for _, f := range c.Entries() {
		covered = append(covered, f.Affects)
	}
	covered = each.Where(covered, func(paths finding.PathSet) bool { return paths != nil })
	claimed := map[evidence.Path]bool{}
	for _, p := range c.Losses {
		// An oddity that takes only padded probes does not tell why small ones are lost.
		if f := c.Claimant(p); f != nil && (!f.Harmless || !p.Padded()) {
			claimed[p.Path] = true
		}
	}
	accountedFor := func(path evidence.Path) bool {
		return claimed[path] || path.Interrupted() || slices.ContainsFunc(covered, func(paths finding.PathSet) bool { return paths(path) })
	}

	left.probes = c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return isLoss(p) && !excused[p] && !accountedFor(p.Path) })
	for doubt := range c.Doubts() {
		witnessed := doubt.Destination.Node.GetWitnessing() && !doubt.Destination.Node.GetTallyIncomplete()
		if witnessed && c.SweptInVain(doubt) && !accountedFor(doubt.Path) {
			left.swept = append(left.swept, doubt.Path)
		}
	}
	return left
}

// isLoss rules out the probes that ended early and still showed what they were sent to show.
func isLoss(p *evidence.Probe) bool {
	switch {
	case p.Framed(): // It has only to arrive. No firewall expects it, or its answer.
		return slices.ContainsFunc(p.Legs(), func(l evidence.Leg) bool { return l.Lost && !l.Reply })
	case p.Padded():
		return p.Vanished()
	default:
		return p.FailedForCertain()
	}
}

// independent keeps one of the probes that a pair had waiting for a MAC in each round. One lost ARP
// frame holds up all of them.
func independent(lost []*evidence.Probe) (kept []*evidence.Probe) {
	type moment struct {
		evidence.Pair
		round uint32
	}
	stalls := map[moment]bool{}
	for _, p := range lost {
		if at := (moment{p.Pair(), p.Trace.GetRound()}); !p.LastSeen.Stalled() || !stalls[at] {
			stalls[at] = stalls[at] || p.LastSeen.Stalled()
			kept = append(kept, p)
		}
	}
	return kept
}

// onStoppedPaths returns the unclaimed losses of each path that worked, has lost many probes since it last
// delivered one, and would pass. Among all that its addresses have sent they could be taken for noise,
// and a warning that has claimed other probes on the path says nothing of them.
func onStoppedPaths(c *check.Case, caveats []check.Caveat) (stopped []*evidence.Probe) {
	unclaimed := c.Unclaimed(func(p *evidence.Probe) bool {
		return p.Ordinary() && isLoss(p) && p.LastSeen != evidence.Backlog && c.Works(p.Path) && !p.Interrupted()
	})
	for _, lost := range each.GroupBy(unclaimed, check.PathOf) {
		var lastDelivered uint32 // a round
		for _, p := range c.On(lost.Key) {
			if p.Ordinary() && p.LastSeen == evidence.Delivered {
				lastDelivered = max(lastDelivered, p.Trace.GetRound())
			}
		}
		since := each.Where(lost.Items, func(p *evidence.Probe) bool { return p.Trace.GetRound() > lastDelivered })
		if len(independent(since)) >= check.ManyFlows && !cannotPass(c, caveats, lost.Key) {
			stopped = append(stopped, since...)
		}
	}
	return stopped
}

// cannotPass reports whether a fault or a caveat already decides a path that works.
func cannotPass(c *check.Case, caveats []check.Caveat, path evidence.Path) bool {
	claimedByFault := func(p *evidence.Probe) bool { return c.Claimant(p) != nil && !c.Claimant(p).Harmless && !p.Framed() }
	touches := func(f *finding.Finding) bool {
		return !cmp.Or(f.Joins, f).Harmless && (f.Affects.Has(path) || f.Breaks.Has(path))
	}
	return slices.ContainsFunc(c.On(path), claimedByFault) || slices.ContainsFunc(c.Entries(), touches) ||
		slices.ContainsFunc(caveats, func(caveat check.Caveat) bool { return caveat.Unchecks.Has(path) })
}

// lossyAddresses is the test that tells noise from a fault.
func lossyAddresses(c *check.Case, left losses) map[*evidence.Endpoint]bool {
	if len(left.probes)+len(left.swept) < stats.FewestLosses {
		return nil
	}
	rates := make([]stats.Rate, len(c.Endpoints))
	count := func(pair evidence.Pair, lost, sent int) {
		for _, end := range []*evidence.Endpoint{pair.From, pair.To} {
			rates[end.Position].Hits += lost
			rates[end.Position].Trials += sent
		}
	}
	for pair, ports := range c.Pairs() {
		count(pair, 0, len(ports)+min(pair.ProvedSize(), 1))
	}
	for _, p := range c.Telling {
		count(p.Pair(), 0, 1)
	}
	for _, p := range independent(left.probes) {
		count(p.Pair(), 1, 0)
	}
	for _, pair := range each.Distinct(left.swept, evidence.Path.Pair) {
		count(pair, 1, 0)
	}

	lossy, limit := map[*evidence.Endpoint]bool{}, max(c.Limits().Loss, evidence.DefaultLoss)
	for i, rate := range rates {
		// Each address is another chance to be unlucky.
		lossy[c.Endpoints[i]] = rate.Exceeds(limit) && stats.ChanceOfAtLeast(rate, limit) < stats.Significance/float64(len(rates))
	}
	return lossy
}

// unexplainedLoss gives the raw observations.
func unexplainedLoss(lost []*evidence.Probe, missed []evidence.Path) *finding.Finding {
	const mostLines = 6
	var lines []string
	var blind []*evidence.Node
	traced := each.GroupBy(lost, check.PathOf)
	for _, path := range traced {
		lines = append(lines, fmt.Sprintf("%s: %s.", path.Key, path.Items[len(path.Items)-1].Story()))
		blind = append(blind, each.Where([]*evidence.Node{path.Key.Source.Node, path.Key.Destination.Node}, func(n *evidence.Node) bool { return !n.GetWitnessing() })...)
	}
	paths := each.Unique(append(each.Map(lost, check.PathOf), missed...))
	for _, path := range paths[len(traced):] {
		lines = append(lines, fmt.Sprintf("%s: the first probe never arrived, and a later one did.", path))
	}

	f := &finding.Finding{
		Code: finding.Unexplained, Claims: lost, Affects: finding.Paths(paths),
		Message:  fmt.Sprintf("%s %s, and the evidence does not say why", words.Count(len(paths), "path"), words.Agree(len(paths), "fails", "fail")),
		Evidence: each.AtMost(mostLines, lines),
		Remedy:   "Run `probemeshctl probe SRC DST --pcap FILE` on one of them.",
	}
	if len(blind) > 0 {
		f.Remedy = "Give the agents on " + say.Nodes(blind) + " CAP_NET_RAW, so that they can see where the packets are lost."
	}
	return f
}
