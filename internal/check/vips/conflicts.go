package vips

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/mend"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// rivals returns the nodes that hold it on one segment, if there are several. An address that is
// routed may be on every node, as a cloud's floating IP is.
func (v *vip) rivals() []view {
	elected := func(w view) bool {
		return slices.ContainsFunc(v.masters(), func(a advert) bool { return a.listener == w.node && a.lists(v.addr) })
	}
	holders := v.holders()
	return each.Where(holders, func(w view) bool {
		return slices.ContainsFunc(holders, func(other view) bool {
			beside := func() bool {
				return linkBeside(w.node, evidence.Device{Node: other.node, Link: other.node.Host.Link(other.GetInterface())}) != nil
			}
			return other.node != w.node && (w.onLink() && other.onLink() || elected(w) && elected(other) && beside())
		})
	})
}

// intruders returns the machines that answer for it beside another: to one question, or to that of its holder.
func (v *vip) intruders() []answerer {
	contenders := each.Where(v.answerers(), answerer.contends)
	return each.Where(contenders, func(a answerer) bool {
		return a.standing != holder && slices.ContainsFunc(a.askers, func(asker view) bool {
			return asker.holds() || slices.ContainsFunc(contenders, func(other answerer) bool {
				return other.machine() != a.machine() && slices.Contains(other.askers, asker)
			})
		})
	})
}

// squatters returns the machines that answer for an address which is meant for the nodes, and which none of those has
// on a card. kube-proxy's dummy device has it on every node, whoever gets the traffic.
func (v *vip) squatters() []answerer {
	answerers := v.answerers()
	spokenFor := slices.ContainsFunc(answerers, func(a answerer) bool { return a.standing == speaker })
	if len(v.holders()) > 0 || spokenFor || !v.meantForNodes() {
		return nil
	}
	// A router may answer for an address that it has a route to.
	return each.Where(answerers, func(a answerer) bool { return a.standing == outsider || a.standing == router && !v.isInUse() })
}

// meantForNodes reports whether nothing but a node that took part may hold it.
func (v *vip) meantForNodes() bool {
	absent := slices.ContainsFunc(v.Nodes, func(n *evidence.Node) bool { return n.GetSightings().GetVips() == nil })
	switch {
	case absent, slices.Contains(v.policy.Balancers, v.addr), !slices.Contains(v.policy.VIPs(), v.addr), v.isOurBalancer():
		return false
	case v.policy.Routers().Len() > 0:
		return true
	default:
		// A cluster that serves from elsewhere has its other addresses there too.
		return !v.policy.MayBeBalancers(v.addr) && !slices.ContainsFunc(v.vips, (*vip).servesFromElsewhere)
	}
}

// isOurBalancer reports whether it was seen to hand requests to the nodes.
func (v *vip) isOurBalancer() bool {
	return slices.ContainsFunc(v.balancers(), func(b *balancer) bool { return b.front.Addr() == v.addr && len(b.met()) > 0 })
}

// isInUse reports whether it takes connections, or nodes have it on a device of their own.
func (v *vip) isInUse() bool { return v.isReached() || len(v.locals()) > 0 }

// servesFromElsewhere reports whether it is in use, and may be on a control plane that is not in the run.
func (v *vip) servesFromElsewhere() bool {
	hasAPI := slices.ContainsFunc(v.policy.Targets, func(t plan.Target) bool { return t.GetKubernetesApi() })
	leftOut := v.policy.Select("control-plane").Len() == 0 && (hasAPI || v.policy.Select("worker").Len() > 0)
	return leftOut && len(v.holders()) == 0 && v.isInUse()
}

func (v *vip) isContested() bool { return len(v.rivals())+len(v.intruders()) > 0 }

// lostBetweenRivals returns the small probes that were lost between the nodes that hold it.
func (v *vip) lostBetweenRivals(c *check.Case) []*evidence.Probe {
	rivals := each.Set(nodesOf(v.rivals()))
	return each.Where(c.Losses, func(p *evidence.Probe) bool {
		return p.Ordinary() && rivals[p.Source.Node] && rivals[p.Destination.Node] && !c.Works(p.Path)
	})
}

// lacksOnlyVRRP reports whether its holders lose each other's VRRP, and nothing else.
func (v *vip) lacksOnlyVRRP(c *check.Case) bool {
	lost := v.lostBetweenRivals(c)
	return len(lost) > 0 && !slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return p.Port != port.VRRP || p.LastSeen.Stalled() })
}

// splitElections finds two masters whose VRRP is lost. It comes before the rules that would report that loss by itself.
func splitElections(c *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range each.Where(s.vips, func(v *vip) bool { return v.lacksOnlyVRRP(c) }) {
		rivals := each.Set(nodesOf(v.rivals()))
		f := twoHolders(c, v)
		f.Claims = c.Unclaimed(func(p *evidence.Probe) bool {
			return p.Port == port.VRRP && (rivals[p.Source.Node] || rivals[p.Destination.Node]) && !p.LastSeen.Stalled()
		})
		if len(f.Claims) > 0 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("VRRP probes from %s to %s are lost too.",
				say.Sources(each.Map(f.Claims, check.PathOf)), say.Destinations(each.Map(f.Claims, check.PathOf))))
		}
		blocked := each.Where(f.Claims, func(p *evidence.Probe) bool { return p.LastSeen.Filtered() && evidence.Blocks(p.Firewall()) })
		for _, on := range each.GroupBy(blocked, func(p *evidence.Probe) *evidence.Node { return p.Filter().Node }) {
			f.Evidence = each.Unique(append(f.Evidence, ruleLine(on.Key, on.Items[0].Firewall())))
			f.Commands = append(f.Commands, mend.Block(c, on.Items)...)
		}
		c, found = c.With(f), append(found, f)
	}
	return found
}

// conflicts finds the other addresses that several machines have, or the wrong one.
func conflicts(c *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range s.vips {
		var f *finding.Finding
		switch {
		case v.lacksOnlyVRRP(c):
		case len(v.rivals()) > 0:
			f = twoHolders(c, v)
		case len(v.intruders()) > 0:
			f = joining(v.duplicate(c), secondAnswer(v))
		case len(v.squatters()) > 0:
			f = heldByStranger(v)
		default:
			f = loopbackAnswers(v)
		}
		if f != nil {
			c, found = c.With(f), append(found, f)
		}
	}
	return found
}

// duplicate returns the finding on the address as a node's own, which it is if nothing declares it.
func (v *vip) duplicate(c *check.Case) *finding.Finding {
	for _, e := range c.Endpoints {
		if f := c.Found(e.Device(), finding.AddressDuplicate); e.Addr() == v.addr && f != nil && !f.Harmless {
			return f
		}
	}
	return nil
}

// conflict has what all findings of one share.
func (v *vip) conflict(message, remedy string) *finding.Finding {
	f := &finding.Finding{
		Code: finding.VIPConflict, Message: message, Remedy: remedy, Where: finding.Place{Peers: say.Names(nodesOf(v.holders()))},
		Evidence: slices.Concat(v.holderLines(), v.answerLines(), v.advertLines(each.Where(v.heard(), func(a advert) bool { return a.lists(v.addr) }))),
		Visits:   keysOf(each.Where(v.calls(), func(call visit) bool { return !stoppedAtHome(call.EndpointAttempt) })),
	}
	if holders := v.holders(); len(holders) > 0 {
		f.Where.Node, f.Where.Interface = holders[0].node.GetName(), holders[0].GetInterface()
	}
	return f
}

func twoHolders(c *check.Case, v *vip) *finding.Finding {
	rivals := nodesOf(v.rivals())
	f := v.conflict(fmt.Sprintf("%s hold the virtual IP %s at once", say.Nodes(rivals), v.addr),
		"Remove it from all but one. If a program such as keepalived or kube-vip keeps it, see why its members do not hear each other.")
	masters := each.Where(v.masters(), func(a advert) bool { return a.lists(v.addr) })
	var gaps []gap
	for _, master := range masters {
		gaps = append(gaps, each.Where(v.gapsOf(master), func(g gap) bool { return slices.Contains(rivals, g.node) })...)
	}
	f.Evidence = each.Unique(append(f.Evidence, gapLines(gaps)...))
	switch {
	case len(gaps) > 0:
		f.Remedy = "Let VRRP, IP protocol 112, through between them. If the network carries no multicast, as in most clouds, give each the others as unicast peers."
		f.Where.Node, f.Where.Interface = gaps[0].node.GetName(), v.viewFrom(gaps[0].node).GetInterface()
	case len(masters) > 1:
		f.Remedy = "Give them the same router ID, version, interval and password, and each other as peers. The log of the VRRP daemon says what it discards."
	}

	earlier := firstFault(c, func(f *finding.Finding) bool {
		return f.Code == finding.VIPConflict && slices.Equal(f.Where.Peers, say.Names(nodesOf(v.holders())))
	})
	for _, p := range v.lostBetweenRivals(c) {
		cutOff := p.Port == port.VRRP || p.LastSeen.Stalled() && p.Source.Contains(v.addr)
		if claimant := c.Claimant(p); earlier == nil && cutOff && claimant != nil && !claimant.Harmless {
			earlier = claimant
		}
	}
	if duplicate := v.duplicate(c); duplicate != nil {
		earlier = duplicate
	}
	return joining(earlier, f)
}

const proxyRemedy = "Turn off proxy ARP on the router's interface, or give that the nodes' prefix length, or remove its route or NAT rule for the address."

func secondAnswer(v *vip) *finding.Finding {
	intruders := v.intruders()
	who := words.List(each.Map(intruders, answerer.String))
	message := fmt.Sprintf("%s %s for the virtual IP %s at once", who, words.Agree(len(intruders), "answers", "answer"), v.addr)
	if holders := v.holders(); len(holders) > 0 {
		message = fmt.Sprintf("%s holds the virtual IP %s, and %s %s for it too", say.Nodes(nodesOf(holders)), v.addr, who, words.Agree(len(intruders), "answers", "answer"))
	}
	remedy := "Look the MACs up in the switch's table, and take the address from the machine that should not have it. If they are one machine's cards, set arp_ignore=1 there."
	if slices.ContainsFunc(intruders, func(a answerer) bool { return a.standing == router }) {
		remedy = proxyRemedy
	}
	return v.conflict(message, remedy)
}

func heldByStranger(v *vip) *finding.Finding {
	squatters := v.squatters()
	const declare = " If it is the cluster's load balancer, list the address under balancers in the spec."
	if squatters[0].standing == router {
		return v.conflict(fmt.Sprintf("the router %s answers for the virtual IP %s, which no node holds", squatters[0].known, v.addr), proxyRemedy+declare)
	}
	return v.conflict(fmt.Sprintf("a machine that is no node holds the virtual IP %s, with MAC %s", v.addr, squatters[0].mac),
		"Look the MAC up in the switch's table, and free the address or choose another. If it is a node's, have that node take part in the run."+declare)
}

// loopbackAnswers warns of a backend of direct server return that answers in its balancer's place.
// kube-proxy's dummy device may, since every node balances what it gets.
func loopbackAnswers(v *vip) *finding.Finding {
	answerers := v.answerers()
	balanced := slices.ContainsFunc(answerers, func(a answerer) bool { return a.standing == holder || a.standing == outsider })
	loud := each.Where(v.locals(), func(w view) bool {
		return w.node.Host.Link(w.GetInterface()).GetKind() == pb.LinkKind_LINK_KIND_LOOPBACK &&
			slices.ContainsFunc(answerers, func(a answerer) bool { return a.node == w.node })
	})
	if !balanced || len(loud) == 0 {
		return nil
	}
	return &finding.Finding{
		Code: finding.VIPConflict, Harmless: true, Where: among(nodesOf(loud)), Evidence: slices.Concat(v.holderLines(), v.answerLines()),
		Message: fmt.Sprintf("the virtual IP %s is on lo of %s, which %s for it beside its holder", v.addr, say.Nodes(nodesOf(loud)), words.Agree(len(loud), "answers", "answer")),
		Remedy:  "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 there, or some clients will pass the balancer by.",
	}
}

// among returns the place of a fault that some nodes share. It is on a node only if there is one.
func among(nodes []*evidence.Node) finding.Place {
	place := finding.Place{Peers: say.Names(nodes)}
	if len(nodes) == 1 {
		place.Node = nodes[0].GetName()
	}
	return place
}

func ruleLine(n *evidence.Node, rule *pb.FirewallMatch) string {
	return fmt.Sprintf("%s's firewall stops VRRP in %s.", n.GetName(), evidence.RuleText(rule))
}
