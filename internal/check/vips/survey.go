package vips

import (
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Addresses returns the virtual IPs of a run: the spec's, and those of some endpoints' addresses
// that a node has as a further one on a card, or that several have on one.
func Addresses(ev *evidence.Evidence, policy *plan.Policy, ofEndpoints []netip.Addr) []netip.Addr {
	floating := each.Where(ofEndpoints, func(addr netip.Addr) bool {
		holders := each.Where(ev.Nodes, func(n *evidence.Node) bool {
			return hasOnCard(n.Host, addr) && !slices.Contains(policy.Member(n.GetName()).Declared, addr)
		})
		return len(holders) > 1 || len(holders) == 1 && isFurtherAddress(holders[0].Host, addr)
	})
	return each.AtMost(plan.MostVIPs, each.Unique(slices.Concat(policy.VIPs(), floating)))
}

func hasOnCard(host *topology.Host, addr netip.Addr) bool {
	return slices.ContainsFunc(host.Addresses, func(a topology.Address) bool {
		return a.Addr() == addr && host.Reach(a.Link) != topology.Internal && !host.OnlyHoldsAddresses(a.Link)
	})
}

func isFurtherAddress(host *topology.Host, addr netip.Addr) bool {
	return slices.ContainsFunc(host.Addresses, func(a topology.Address) bool {
		if a.Addr() != addr {
			return false
		}
		return a.Has(pb.AddressFlag_ADDRESS_FLAG_SECONDARY) || a.IsSingleIP() && slices.ContainsFunc(host.Addresses, func(other topology.Address) bool {
			return !other.IsSingleIP() && other.Contains(addr) && sameSegment(host, a.Link, other.Link)
		})
	})
}

// Question is one node's question for one virtual IP.
type Question struct {
	Node *evidence.Node
	*pb.VipQuestion
}

// Frames returns how many questions it puts on the wire.
func (q Question) Frames() int { return 1 + len(q.GetControls()) }

// Questions returns who is to ask for each address: at least two nodes, and more up to a number
// in all. Those that have asked before ask again, since answers of different times would not fit.
//
// An answer renews the asker's neighbour entry, and that of a second holder would turn its traffic
// away. So a node whose entry leads to a holder does not ask. A holder has no entry, and always does.
func Questions(ev *evidence.Evidence, policy *plan.Policy, most int) (questions []Question) {
	s := readScene(ev, policy)
	for _, v := range s.vips {
		askers := v.askers()
		again := len(askers) > 0
		if !again {
			askers = each.AtMost(max(most/len(s.vips), 2), v.candidates())
		}
		controls := 0
		for _, w := range askers {
			q := Question{w.node, &pb.VipQuestion{Vip: v.addr.String()}}
			const mostWithControls = 2
			if again && controls < mostWithControls && v.puzzles(w) {
				q.Controls = v.controlsFor(w)
				controls++
			}
			questions = append(questions, q)
		}
	}
	return questions
}

// candidates returns the nodes that may ask, the most telling first.
func (v *vip) candidates() []view {
	near := each.Where(v.views, func(w view) bool { return w.onLink() && w.node.GetSightings().GetDeaf() == "" })
	var doubtful, ignorant []view
	for _, same := range each.GroupBy(each.Where(near, func(w view) bool { return !w.holds() }), view.GetCachedMac) {
		if same.Key == "" {
			ignorant = same.Items
		} else if v.identify(same.Key).standing != holder {
			doubtful = append(doubtful, same.Items[0])
		}
	}
	return slices.Concat(each.Where(near, view.holds), doubtful, ignorant)
}

// puzzles reports whether a node's answers are neither a node's, nor the silence that a holder expects.
func (v *vip) puzzles(w view) bool {
	if len(w.GetAnswers()) == 0 {
		return !w.holds() && len(v.holders()) > 0
	}
	return slices.ContainsFunc(w.GetAnswers(), func(mac string) bool { return v.identify(mac).standing >= router })
}

// controlsFor returns another node's own address, a holder's if it can, and the asker's gateway.
func (v *vip) controlsFor(asker view) (controls []string) {
	for _, w := range slices.Concat(v.holders(), v.views) {
		if own := v.ownAddress(w); w.node != asker.node && w.onLink() && own.IsValid() {
			controls = append(controls, own.String())
			break
		}
	}
	gateways := each.Where(gatewaysOf(asker), func(text string) bool {
		gateway, err := netip.ParseAddr(text)
		return err == nil && gateway.Is4() == v.addr.Is4() && gateway != v.addr
	})
	return append(controls, each.AtMost(1, gateways)...)
}

const (
	// oneAdvertisement is the usual interval, and a little.
	oneAdvertisement = 1200 * time.Millisecond
	// Takeover is how long a VRRP backup waits for its master, at the usual interval.
	Takeover = 3700 * time.Millisecond
)

// LeastListening returns how long the nodes must listen even if all is well.
func LeastListening(ev *evidence.Evidence, policy *plan.Policy) time.Duration {
	if readScene(ev, policy).usesVRRP() {
		return oneAdvertisement
	}
	return 0
}

func (s *scene) usesVRRP() bool {
	member := func(n *evidence.Node) bool { return len(n.GetSightings().GetMembers()) > 0 }
	return s.policy.Routers().Len()+len(s.adverts) > 0 || slices.ContainsFunc(s.Nodes, member)
}

// Doubts reports whether the first answers need confirming, and how long the nodes must then have
// listened, so that a failover has ended and each master has been heard several times.
func Doubts(ev *evidence.Evidence, policy *plan.Policy) (again bool, listening time.Duration) {
	s := readScene(ev, policy)
	again = len(s.clashes())+len(s.multicastGaps()) > 0
	electing := again
	for _, v := range s.vips {
		// Before an install there is no election to wait for.
		awaited := v.isVacant() && (len(v.members())+v.policy.Select(roster.Joined).Len() > 0 || slices.ContainsFunc(policy.Targets, func(t plan.Target) bool { return !t.Excused }))
		_, drowning := v.drownedOut()
		electing = electing || v.moved() || v.isContested() || awaited || len(drowning) > 0
		again = again || electing || v.isVacant() || slices.ContainsFunc(v.askers(), v.puzzles)
	}
	if electing {
		listening = Takeover
	}
	return again, listening
}

// Holders returns the nodes that have each virtual IP on a card.
func Holders(ev *evidence.Evidence, policy *plan.Policy) map[netip.Addr][]*evidence.Node {
	holders := map[netip.Addr][]*evidence.Node{}
	for _, v := range readScene(ev, policy).vips {
		holders[v.addr] = nodesOf(v.holders())
	}
	return holders
}

// Survey is what the nodes have found of the virtual IPs, for deciding which attempts to add.
type Survey struct{ scene *scene }

// ReadSurvey reads the nodes' sightings.
func ReadSurvey(ev *evidence.Evidence, policy *plan.Policy) Survey {
	return Survey{readScene(ev, policy)}
}

// Overtaken reports whether a failover has come between a node's attempt on an address and now.
func (s Survey) Overtaken(n *evidence.Node, addr netip.Addr, attempt *pb.EndpointAttempt) bool {
	v := s.scene.vip(addr)
	if v == nil {
		return false
	}
	w, hop := v.viewFrom(n), attempt.GetHop()
	if hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED {
		return v.moved() || len(w.GetAnswers()) > 0 || w.GetCachedMac() != ""
	}
	return v.moved() || hop.GetNeighborMac() != "" && w.GetCachedMac() != "" && hop.GetNeighborMac() != w.GetCachedMac()
}

// SoleHolder returns the one node that holds an address, with an address of its own beside that.
func (s Survey) SoleHolder(addr netip.Addr) (n *evidence.Node, own netip.Addr) {
	v := s.scene.vip(addr)
	if v == nil || len(v.holders()) != 1 || v.isContested() {
		return nil, own
	}
	return v.holders()[0].node, v.ownAddress(v.holders()[0])
}

// HasLostHolder reports whether a node has given up an address that no other has taken yet.
func (s Survey) HasLostHolder() bool {
	return slices.ContainsFunc(s.scene.vips, func(v *vip) bool { return v.moved() && len(v.holders()) == 0 })
}
