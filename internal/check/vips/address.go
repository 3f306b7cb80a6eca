package vips

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// vip is one virtual IP, as all nodes see it.
type vip struct {
	*scene
	addr   netip.Addr
	views  []view
	byNode map[*evidence.Node]*pb.VipView
}

// view is a virtual IP as one node sees it.
type view struct {
	node *evidence.Node
	*pb.VipView
}

func (w view) holds() bool        { return w.GetHolding() == pb.Holding_HOLDING_ON_LINK }
func (w view) holdsLocally() bool { return w.GetHolding() == pb.Holding_HOLDING_LOCAL }
func (w view) onLink() bool       { return w.GetLink() != "" }

func (w view) device() string { return w.node.GetName() + " " + w.GetInterface() }

func nodesOf(views []view) []*evidence.Node {
	return each.Distinct(views, func(w view) *evidence.Node { return w.node })
}

func (v *vip) holders() []view { return each.Where(v.views, view.holds) }
func (v *vip) locals() []view  { return each.Where(v.views, view.holdsLocally) }
func (v *vip) askers() []view  { return each.Where(v.views, view.GetAsked) }

// moved reports whether it failed over while the nodes watched.
func (v *vip) moved() bool { return slices.ContainsFunc(v.views, view.GetChanged) }

func (v *vip) viewFrom(n *evidence.Node) view { return view{n, v.byNode[n]} }

// calls returns the attempts on it.
func (v *vip) calls() []visit {
	return each.Where(v.visits, func(call visit) bool { return call.Addr == v.addr })
}

// remoteCalls returns the attempts on it that had to cross the network.
func (v *vip) remoteCalls() []visit {
	have := each.Set(nodesOf(slices.Concat(v.holders(), v.locals())))
	return each.Where(v.calls(), func(call visit) bool { return !have[call.Node] && !stoppedAtHome(call.EndpointAttempt) })
}

func (v *vip) isReached() bool { return slices.ContainsFunc(v.remoteCalls(), visit.connected) }

// ownAddress returns a node's own address on the link of the virtual IP, or else on the device that has that.
func (v *vip) ownAddress(w view) (own netip.Addr) {
	for _, a := range w.node.Host.Addresses {
		if !a.Global() || a.Addr().Is4() != v.addr.Is4() || v.vip(a.Addr()) != nil {
			continue
		}
		if a.Link.GetName() == w.GetLink() && a.Contains(v.addr) {
			return a.Addr()
		}
		if !own.IsValid() && sameSegment(w.node.Host, a.Link, w.node.Host.Link(w.GetInterface())) {
			own = a.Addr()
		}
	}
	return own
}

// standing is what a MAC that answers for a virtual IP belongs to.
type standing int

const (
	holder      standing = iota // a node that has it on a card
	localHolder                 // a node that has it on lo or a dummy device
	speaker                     // a node that only answers, as MetalLB's do
	fabric                      // It answers for the nodes' own addresses too, as a cloud does.
	router                      // the nodes' gateway
	outsider
)

// answerer is one MAC that answers for a virtual IP.
type answerer struct {
	mac      string
	standing standing
	node     *evidence.Node
	known    string // another address that it answers for
	askers   []view
}

// contends reports whether it takes the traffic away from another that answers.
func (a answerer) contends() bool { return a.standing != localHolder && a.standing != fabric }

// machine is equal for the MACs of one node, such as a bond's.
func (a answerer) machine() string {
	if a.node != nil {
		return a.node.GetName()
	}
	return a.mac
}

func (a answerer) String() string {
	switch {
	case a.node != nil:
		return fmt.Sprintf("%s (%s)", a.mac, a.node.GetName())
	case a.standing == fabric:
		return a.mac + " (the network, which answers for the nodes too)"
	case a.standing == router:
		return fmt.Sprintf("%s (the router %s)", a.mac, a.known)
	case a.known != "":
		return fmt.Sprintf("%s (no node; it has %s too)", a.mac, a.known)
	default:
		return a.mac + " (no node)"
	}
}

func (v *vip) answerers() (all []answerer) {
	for _, w := range v.views {
		for _, mac := range w.GetAnswers() {
			i := slices.IndexFunc(all, func(a answerer) bool { return a.mac == mac })
			if i < 0 {
				i, all = len(all), append(all, v.identify(mac))
			}
			all[i].askers = append(all[i].askers, w)
		}
	}
	return all
}

func (v *vip) identify(mac string) answerer {
	// Every router of a group has its virtual MAC, so the holders come first.
	for _, w := range slices.Concat(v.holders(), v.views) {
		switch has := w.GetMac() == mac || w.node.Host.HasMAC(mac); {
		case has && w.holds():
			return answerer{mac: mac, standing: holder, node: w.node}
		case has && w.holdsLocally():
			return answerer{mac: mac, standing: localHolder, node: w.node}
		case has:
			return answerer{mac: mac, standing: speaker, node: w.node}
		}
	}
	a := answerer{mac: mac, standing: outsider}
	for _, w := range v.views {
		for _, other := range each.Where(w.GetOthers(), func(claim *pb.Claim) bool { return claim.GetMac() == mac }) {
			switch {
			case v.ownerOf(other.GetAddress()) != nil:
				return answerer{mac: mac, standing: fabric}
			case slices.Contains(gatewaysOf(w), other.GetAddress()):
				a.standing, a.known = router, other.GetAddress()
			case a.known == "":
				a.known = other.GetAddress()
			}
		}
	}
	return a
}

// gatewaysOf returns a node's routers on the link of a virtual IP.
func gatewaysOf(w view) (gateways []string) {
	for _, route := range w.node.Host.GetRoutes() {
		for _, hop := range route.GetNextHops() {
			if hop.GetInterface() == w.GetLink() && hop.GetGateway() != "" {
				gateways = append(gateways, hop.GetGateway())
			}
		}
	}
	return each.Unique(gateways)
}

func (v *vip) holderLines() []string {
	return each.Map(v.holders(), func(w view) string { return fmt.Sprintf("%s holds it with MAC %s.", w.device(), w.GetMac()) })
}

func (v *vip) answerLines() []string {
	return each.Map(v.answerers(), func(a answerer) string {
		return fmt.Sprintf("%s answers %s from %s.", a, say.Resolution(v.addr), say.Nodes(nodesOf(a.askers)))
	})
}
