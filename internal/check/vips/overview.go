package vips

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// Overview is what the nodes saw of one virtual IP. It judges nothing.
type Overview struct {
	Addr    netip.Addr
	Holders []*evidence.Node
	Moved   bool
	// Sights is the nodes that saw the same, the holders first.
	Sights []each.Group[Sight, *evidence.Node]
}

// Sight is a node's view of a virtual IP, in words. What does not apply is empty.
type Sight struct {
	Holding string // how the node has it
	VRRP    string // what it advertises
	Answers string // who answers its ARP or neighbour discovery
	Entry   string // its neighbour entry, if that leads elsewhere
}

// Overviews returns one for each virtual IP that was watched or advertised.
func Overviews(ev *evidence.Evidence) []Overview {
	s := readScene(ev, new(plan.Policy)) // A policy adds only the attempts on endpoints.
	return each.Map(s.vips, func(v *vip) Overview {
		masters := each.Index(each.Where(s.masters(), func(a advert) bool { return a.lists(v.addr) }), func(a advert) *evidence.Node { return a.listener })
		owners := map[string]string{}
		owner := func(mac string) string {
			if owners[mac] == "" {
				owners[mac] = v.identify(mac).String()
			}
			return owners[mac]
		}
		sightOf := func(n *evidence.Node) Sight {
			w := v.viewFrom(n)
			sight := Sight{Holding: w.holdingText(), VRRP: strings.Join(each.Map(masters[n], advert.terms), "; "), Answers: v.answersText(w, owner)}
			if cached := w.GetCachedMac(); cached != "" && !slices.Contains(w.GetAnswers(), cached) {
				sight.Entry = owner(cached)
			}
			return sight
		}
		holdersFirst := nodesOf(slices.Concat(v.holders(), v.locals(), v.views))
		return Overview{Addr: v.addr, Holders: nodesOf(v.holders()), Moved: v.moved(), Sights: each.GroupBy(holdersFirst, sightOf)}
	})
}

func (w view) holdingText() string {
	switch w.GetHolding() {
	case pb.Holding_HOLDING_ON_LINK:
		return w.GetInterface() + " " + w.GetMac()
	case pb.Holding_HOLDING_LOCAL:
		return w.GetInterface() + ", for itself"
	case pb.Holding_HOLDING_UNUSABLE:
		return w.GetInterface() + ", unusable"
	default:
		return ""
	}
}

func (a advert) terms() string {
	manner := "unicast"
	if a.GetMulticast() {
		manner = "multicast"
	}
	return fmt.Sprintf("router ID %d, priority %d, %s", a.GetRouterId(), a.GetPriority(), manner)
}

func (v *vip) answersText(w view, owner func(mac string) string) string {
	switch {
	case len(w.GetAnswers()) > 0:
		return words.List(each.Map(w.GetAnswers(), owner))
	case w.holds() || w.holdsLocally():
		return ""
	case w.GetAsked():
		return "no answer to " + say.Resolution(v.addr)
	case w.onLink():
		return "did not ask"
	default:
		return "not on its links"
	}
}
