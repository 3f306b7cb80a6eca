package virtual

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// mostAnswers bounds the answers that are kept of one question, and the addresses listed for a MAC.
const mostAnswers = 8

// vip is what has been learnt of one virtual IP.
type vip struct {
	addr    netip.Addr
	holding pb.Holding // when it was last looked at
	changed bool

	asked    bool
	cached   host.Neighbor // before the first question, whose answer renews the entry
	asker    netip.Addr
	controls []netip.Addr
	answers  []wire.Holder // to the last questions

	questionsHeard, answersSent uint32
}

// state is the host at one moment.
type state struct {
	*topology.Host
	neighbors []host.Neighbor
}

func readState() (s state, err error) {
	if s.Host, err = describe(); err != nil {
		return s, err
	}
	s.neighbors, err = host.Neighbors(s.GetLinks())
	return s, err
}

func (s state) entry(link *pb.Link, addr netip.Addr) host.Neighbor {
	for _, entry := range s.neighbors {
		if entry.Addr == addr && entry.Link == link.GetName() {
			return entry
		}
	}
	return host.Neighbor{}
}

// holdingOf prefers a card, since kube-proxy may have put the address on its dummy device too.
func holdingOf(self *topology.Host, addr netip.Addr) (holding pb.Holding, link *pb.Link) {
	for _, address := range each.Where(self.Addresses, func(a topology.Address) bool { return a.Addr() == addr }) {
		switch {
		case self.Reach(address.Link) == topology.Internal || self.OnlyHoldsAddresses(address.Link) || address.Link.GetNoArp():
			holding, link = pb.Holding_HOLDING_LOCAL, address.Link
		case address.Usable() && topology.Running(address.Link):
			return pb.Holding_HOLDING_ON_LINK, address.Link
		case link == nil:
			holding, link = pb.Holding_HOLDING_UNUSABLE, address.Link
		}
	}
	return holding, link
}

// linkTo returns an address of the host's own on the link where a virtual IP is a neighbour, or the zero Address.
func (w *Watch) linkTo(s state, addr netip.Addr) topology.Address {
	own := each.Where(s.Addresses, func(a topology.Address) bool {
		return a.Global() && a.Usable() && a.Addr().Is4() == addr.Is4() && w.vips[a.Addr()] == nil &&
			isAddressedCard(s.Host, a.Link) && topology.Running(a.Link) && !a.Link.GetNoArp()
	})
	onLink := func(a topology.Address) bool { return a.Contains(addr) }
	if s.LinkOf(addr) == nil { // The kernel knows better than the prefixes do.
		way := directWay(s, addr)
		own = each.Where(own, func(a topology.Address) bool { return a.Link.GetName() == way })
		if len(own) > 0 && !slices.ContainsFunc(own, onLink) {
			return own[0]
		}
	}
	if i := slices.IndexFunc(own, onLink); i >= 0 {
		return own[i]
	}
	return topology.Address{}
}

// directWay names the device by which an address is reached with no gateway, if it is.
func directWay(s state, addr netip.Addr) string {
	router, err := host.NewRouter(s.GetLinks())
	if err != nil {
		return ""
	}
	defer router.Close()
	hop, _ := router.Hop(netip.Addr{}, addr) // No hop is no way.
	if hop.GetNextHop().GetGateway() != "" {
		return ""
	}
	return hop.GetNextHop().GetInterface()
}

// Question asks who answers for a virtual IP, and for some other addresses on its link.
type Question struct {
	VIP      netip.Addr
	Controls []netip.Addr
}

// Ask puts each question once, as the kernel would. It passes over an address that is no neighbour.
func (w *Watch) Ask(questions []Question) error {
	if len(questions) == 0 || w.deaf != nil || w.injector == nil {
		return nil
	}
	s, err := readState()
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range questions {
		v, own := w.vips[q.VIP], w.linkTo(s, q.VIP)
		asker, found := askerOn(s, own)
		if v == nil || !found {
			continue
		}
		if !v.asked {
			v.cached = s.entry(own.Link, v.addr)
		}
		v.asked, v.asker, v.answers = true, asker, nil
		v.controls = each.Where(q.Controls, func(addr netip.Addr) bool { return own.Contains(addr) || addr.Is6() && addr.IsLinkLocalUnicast() })
		mac, _ := wire.ParseMAC(own.Link.GetMac())
		for _, target := range append([]netip.Addr{v.addr}, v.controls...) {
			_ = w.injector.Send(int(own.Link.GetIndex()), question(mac, asker, target)) // A device that has gone down draws no answer.
		}
	}
	return nil
}

// askerOn returns the address in whose name to ask on a link.
func askerOn(s state, own topology.Address) (asker netip.Addr, found bool) {
	if own.Addr().Is4() {
		return own.Addr(), true
	}
	for _, a := range s.Addresses {
		if a.Link == own.Link && a.Addr().Is6() && a.Addr().IsLinkLocalUnicast() && a.Usable() {
			return a.Addr(), true
		}
	}
	return own.Addr(), own.IsValid()
}

func question(mac wire.MAC, asker, target netip.Addr) []byte {
	if asker.Is4() {
		return wire.ARPRequest(wire.Envelope{Source: mac}, asker, target)
	}
	return wire.Solicitation(wire.Envelope{Source: mac}, asker, mac, target)
}

func (w *Watch) hearResolution(r wire.Resolution, packet tap.Packet) {
	switch v := w.vips[r.Addr]; {
	case !r.Asker.IsValid():
		return
	case v != nil && r.Answer && packet.Outgoing:
		v.answersSent++
	case v != nil && !r.Answer && !packet.Outgoing:
		v.questionsHeard++
	}
	if !r.Answer || packet.Outgoing {
		return
	}
	for _, v := range w.vips {
		wanted := r.Asker == v.asker && (r.Addr == v.addr || slices.Contains(v.controls, r.Addr))
		if wanted && !slices.Contains(v.answers, r.Holder) && len(v.answers) < mostAnswers {
			v.answers = append(v.answers, r.Holder)
		}
	}
}

func (v *vip) view(s state, own topology.Address) *pb.VipView {
	holding, link := holdingOf(s.Host, v.addr)
	v.changed, v.holding = v.changed || holding != v.holding, holding
	if !v.asked {
		v.cached = s.entry(own.Link, v.addr)
	}
	view := &pb.VipView{
		Address: v.addr.String(), Holding: holding, Interface: link.GetName(), Mac: link.GetMac(), Changed: v.changed,
		Link: own.Link.GetName(), CachedMac: v.cached.MAC, CachedStatic: v.cached.Static,
		Asked: v.asked, QuestionsHeard: v.questionsHeard, AnswersSent: v.answersSent,
	}
	for _, answer := range v.answers {
		switch mac := answer.MAC.String(); {
		case answer.Addr != v.addr:
			view.Others = append(view.Others, &pb.Claim{Address: answer.Addr.String(), Mac: mac})
		case !s.HasMAC(mac) || holding == pb.Holding_HOLDING_UNSPECIFIED: // A host with two cards on one segment answers itself.
			view.Answers = append(view.Answers, mac)
		}
	}
	slices.Sort(view.Answers)
	beside := each.Where(s.neighbors, func(entry host.Neighbor) bool {
		return entry.Addr != v.addr && entry.Link == view.GetLink() && slices.Contains(view.GetAnswers(), entry.MAC)
	})
	for _, entry := range each.AtMost(mostAnswers, beside) {
		view.Others = append(view.Others, &pb.Claim{Address: entry.Addr.String(), Mac: entry.MAC})
	}
	return view
}
