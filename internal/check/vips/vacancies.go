package vips

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// isVacant reports whether its neighbours have asked for it, and no machine has it.
func (v *vip) isVacant() bool {
	answered := slices.ContainsFunc(v.answerers(), func(a answerer) bool { return a.standing != fabric })
	unproved := len(v.answerers()) > 0 && len(v.remoteCalls()) == 0 // A cloud answers whether or not anything is there.
	return len(v.askers()) > 0 && len(v.holders())+len(v.locals()) == 0 && !answered && !unproved && !v.isReached()
}

// members returns the nodes on its link on which a VRRP daemon waits for multicast.
func (v *vip) members() []*evidence.Node {
	return nodesOf(each.Where(v.views, func(w view) bool {
		return isMember(evidence.Device{Node: w.node, Link: w.node.Host.Link(w.GetLink())}, v.addr.Is6())
	}))
}

// nearby returns the masters of its family that were heard on its link, those of no node first.
func (v *vip) nearby() []advert {
	heardHere := each.Set(each.Map(each.Where(v.adverts, func(a advert) bool {
		return a.isIPv6() == v.addr.Is6() && a.GetInterface() == v.viewFrom(a.listener).GetLink()
	}), advert.sender))
	near := each.Where(v.heard(), func(a advert) bool { return heardHere[a.sender()] })
	return slices.Concat(each.Where(near, func(a advert) bool { return !a.GetOwn() }), each.Where(near, advert.GetOwn))
}

// vacancyLines says what was heard where a master should have been.
func (v *vip) vacancyLines() (lines []string) {
	for _, w := range each.Where(v.views, func(w view) bool { return w.GetHolding() == pb.Holding_HOLDING_UNUSABLE }) {
		lines = append(lines, fmt.Sprintf("%s has it, and is down or has failed duplicate address detection.", w.device()))
	}
	if members := v.members(); len(members) > 0 {
		lines = append(lines, fmt.Sprintf("A VRRP daemon runs on %s.", say.Nodes(members)))
	}
	near := v.nearby()
	lines = append(lines, v.advertLines(near)...)
	switch {
	case slices.ContainsFunc(near, func(a advert) bool { return v.nodeOf(a) == nil && a.GetMulticast() }):
		lines = append(lines, "If the nodes use such a router ID too, they take that router for their master, and none of them takes the address.")
	case len(near) == 0 && v.policy.Routers().Len()+len(v.members()) > 0:
		lines = append(lines, "No VRRP advertisement was heard on its link.")
	}
	return lines
}

// vacancies adds to the finding on an endpoint that nobody holds, or else makes one where a holder is due.
func vacancies(c *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range each.Where(s.vips, (*vip).isVacant) {
		unheld := fmt.Sprintf("No node holds the virtual IP %s.", v.addr)
		if earlier := firstFault(c, func(f *finding.Finding) bool {
			return slices.ContainsFunc(v.remoteCalls(), func(call visit) bool { return slices.Contains(f.Visits, call.Visit) })
		}); earlier != nil {
			found = append(found, &finding.Finding{Joins: earlier, Evidence: append([]string{unheld}, v.vacancyLines()...)})
			continue
		}
		if !v.isDue() || len(v.answerers()) > 0 {
			continue
		}
		found = append(found, &finding.Finding{
			Code: finding.ServiceAbsent, Where: finding.Place{Peers: say.Names(v.members())},
			Message:  fmt.Sprintf("no machine holds the virtual IP %s", v.addr),
			Evidence: append([]string{fmt.Sprintf("%s got no answer to %s.", say.Nodes(nodesOf(v.askers())), say.Resolution(v.addr))}, v.vacancyLines()...),
			Remedy:   "Start the program that announces it, such as keepalived or kube-vip. If that runs, its log says why it does not take the address.",
			// An ingress's address has no holder until its pods run, and keepalived may wait for a service that is not installed yet.
			Harmless: true,
		})
	}
	return found
}

// isDue reports whether the cluster is past the time before its install, when nobody need hold it.
func (v *vip) isDue() bool { return v.policy.Select(roster.Joined).Len() > 0 || v.isUsurped() }

// isUsurped reports whether the nodes' VRRP daemons all stand back, and the only masters are others.
func (v *vip) isUsurped() bool {
	near := each.Where(v.nearby(), advert.GetMulticast)
	return len(v.members()) > 0 && len(near) > 0 && !slices.ContainsFunc(near, func(a advert) bool { return v.nodeOf(a) != nil })
}

// holderNotes says of each address who has it, and who answers for it.
func holderNotes(s *scene) (notes []check.Caveat) {
	for _, v := range s.vips {
		sentences := []string{fmt.Sprintf("The virtual IP %s %s.", v.addr, v.standingWords())}
		if v.moved() {
			sentences = append(sentences, "It moved during the run.")
		}
		if v.isVacant() && !v.isDue() && len(keysOf(v.calls())) == 0 {
			sentences = append(append(sentences, "It need not be held while no node has joined."), v.vacancyLines()...)
		} else if !v.isContested() && len(v.squatters()) == 0 { // Their findings have all this.
			sentences = slices.Concat(sentences, v.sightLines(), v.advertLines(each.Where(v.heard(), func(a advert) bool { return a.lists(v.addr) })))
		}
		notes = append(notes, check.Note("%s", strings.Join(sentences, " ")))
	}
	unseen := each.Where(s.policy.VIPs(), func(addr netip.Addr) bool { return s.vip(addr) == nil })
	if len(unseen) > 0 && slices.ContainsFunc(s.Nodes, func(n *evidence.Node) bool { return n.GetSightings() != nil }) {
		notes = append(notes, check.Unchecked(true, "No node told who holds %s. A run looks at %d virtual IPs at most, within its --timeout.",
			words.List(each.Map(unseen, netip.Addr.String)), plan.MostVIPs))
	}
	return notes
}

func (v *vip) standingWords() string {
	var parts []string
	if holders := v.holders(); len(holders) > 0 {
		parts = append(parts, "is held by "+words.List(each.Map(holders, func(w view) string { return fmt.Sprintf("%s (%s)", w.device(), w.GetMac()) })))
	}
	for _, same := range each.GroupBy(v.locals(), view.GetInterface) {
		parts = append(parts, fmt.Sprintf("is on %s of %s", same.Key, say.Nodes(nodesOf(same.Items))))
	}
	return cmp.Or(strings.Join(parts, ", and "), "is held by no node")
}

// sightLines says at which MAC each node has it: by the answer that it got, or else by its neighbour table.
func (v *vip) sightLines() (lines []string) {
	others := each.Where(v.views, func(w view) bool { return !w.holds() && !w.holdsLocally() })
	type sight struct {
		macs               string
		unanswered, routed bool
	}
	sightOf := func(w view) sight {
		if w.GetAsked() {
			return sight{macs: strings.Join(w.GetAnswers(), " "), unanswered: len(w.GetAnswers()) == 0}
		}
		return sight{macs: w.GetCachedMac(), routed: !w.onLink()}
	}
	for _, same := range each.GroupBy(others, sightOf) {
		nodes, count := say.Nodes(nodesOf(same.Items)), len(same.Items)
		switch {
		case same.Key.macs != "":
			at := each.Map(strings.Fields(same.Key.macs), func(mac string) string { return v.identify(mac).String() })
			lines = append(lines, fmt.Sprintf("%s %s it at %s.", nodes, words.Agree(count, "sees", "see"), words.List(at)))
		case same.Key.unanswered:
			lines = append(lines, fmt.Sprintf("%s got no answer to %s.", nodes, say.Resolution(v.addr)))
		case same.Key.routed:
			lines = append(lines, fmt.Sprintf("It is on no link of %s.", nodes))
		default:
			lines = append(lines, fmt.Sprintf("%s did not ask for it.", nodes))
		}
	}
	const mostLines = 6
	return each.AtMost(mostLines, lines)
}
