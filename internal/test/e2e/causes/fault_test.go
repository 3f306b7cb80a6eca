package causes

import (
	"fmt"
	"slices"
	"testing"
)

// Three rules keep the faults of a case independent, and each one observable:
//
//   - A fault claims as victims all the nodes that it could be blamed on, and no node is the victim
//     of two. It harms no path that lacks one of its victims.
//   - Two nodes are nobody's victims. They show that the rest of the network works, and that a
//     host's losses are not one pair's.
//   - A fault shows on a path between its victims, or between one and a bystander, which no later
//     fault may claim. An ordinary client must get through there just before the fault is planted,
//     with the earlier ones in place, and fail just after.
type role int

const (
	free role = iota
	victim
	bystander
)

type fault struct {
	kind   string
	detail string
	plant  func()
	shows  path
	// present stands in for the failure of a client, where that is a matter of chance or not the harm.
	present func() bool
	want    expectation
}

func (f *fault) String() string {
	return fmt.Sprintf("%s (%s; shows from %v): want %v", f.kind, f.detail, f.shows, f.want)
}

// kind is a way to break a network. draw changes nothing but roles, and returns nil if the network
// has no room for the fault.
type kind struct {
	name  string
	draw  func(*network) *fault
	group bool // its victims are a rack, or the nodes of one switch
}

var kinds = slices.Concat(addressKinds, routeKinds, policyKinds, linkKinds, firewallKinds, hostRuleKinds, blockKinds, lossKinds, middleboxKinds, dropKinds)

// plantFaults plants up to count faults, of different kinds.
func (w *network) plantFaults(t *testing.T, count int) (faults []*fault) {
	t.Helper()
	order := shuffled(w.dice, kinds)
	if w.oneIn(6) { // A fault of a whole group seldom finds room after another.
		groups := slices.DeleteFunc(slices.Clone(order), func(k kind) bool { return !k.group })
		order = slices.Concat(groups, slices.DeleteFunc(order, func(k kind) bool { return k.group }))
	}
	for _, k := range order {
		if len(faults) == count {
			break
		}
		var f *fault
		for try := 0; f == nil && try < 4; try++ { // Other nodes or another port may suit it.
			f = w.draw(k)
		}
		if f == nil {
			continue
		}
		w.Await(fmt.Sprintf("a sound path in %v, for %v", w, f), f.shows.works)
		f.plant()
		if f.present == nil {
			f.present = f.shows.everFails
		}
		if !f.present() {
			t.Fatalf("in %v, the fault is not there: %v", w, f)
		}
		faults = append(faults, f)
	}
	return faults
}

func (w *network) draw(k kind) *fault {
	if !w.fabric.suits(k) {
		return nil
	}
	var before []role
	for _, n := range w.nodes {
		before = append(before, n.role)
	}
	f := k.draw(w)
	spared := len(w.nodesThat(func(n *node) bool { return n.role != victim }))
	// In three nodes there is room for a pair only if one bystander will do.
	if f != nil && (spared >= 2 || len(w.nodes) == 3 && f.want.pair && spared == 1 && !slices.Contains(before, victim)) {
		f.kind = k.name
		return f
	}
	for i, n := range w.nodes {
		n.role = before[i]
	}
	return nil
}

type condition func(*node) bool

func anyNode(*node) bool         { return true }
func beside(a *node) condition   { return func(n *node) bool { return a != nil && n.rack == a.rack } }
func awayFrom(a *node) condition { return func(n *node) bool { return a != nil && n.rack != a.rack } }

func (w *network) nodesThat(fit condition) []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return !fit(n) })
}

// cast gives a role to a node that fits, or returns nil if none does.
func (w *network) cast(r role, fit condition) *node {
	able := w.nodesThat(func(n *node) bool { return fit(n) && (n.role == free || n.role == bystander && r == bystander) })
	if len(able) == 0 {
		return nil
	}
	n := pick(w.dice, able...)
	n.role = r
	return n
}

// onHost makes a kind of a fault with one victim. The path that breaks leads from it to a bystander
// that fits, on a random port and family.
func onHost(name string, peer func(*node) condition, draw func(*network, path) *fault) kind {
	return involving(name, bystander, peer, draw)
}

// onPair is like onHost, with both ends as victims.
func onPair(name string, peer func(*node) condition, draw func(*network, path) *fault) kind {
	return involving(name, victim, peer, draw)
}

func anywhere(*node) condition { return anyNode }

func involving(name string, peerRole role, peer func(*node) condition, draw func(*network, path) *fault) kind {
	return kind{name: name, draw: func(w *network) *fault {
		from := w.cast(victim, anyNode)
		to := w.cast(peerRole, peer(from))
		if from == nil || to == nil {
			return nil
		}
		p := w.path(from, to)
		f := draw(w, p)
		if f != nil && f.shows.from == nil {
			f.shows = p
		}
		return f
	}}
}

func (w *network) path(from, to *node) path {
	return path{from: from, to: to, family: pick(w.dice, w.families...), port: pick(w.dice, w.ports...)}
}

func (p path) reversed() path {
	p.from, p.to = p.to, p.from
	return p
}

// familiesFor returns the families that a filter is to harm: mostly all, at times only the path's.
func (w *network) familiesFor(p path) []family {
	if w.oneIn(3) {
		return []family{p.family}
	}
	return w.families
}

func forEach(families []family, rule func(family) string) (rules []string) {
	for _, f := range families {
		rules = append(rules, rule(f))
	}
	return rules
}

// ends is the nft match for the packets that go along the path.
func (p path) ends(f family) string {
	return fmt.Sprintf("%s saddr %s %[1]s daddr %[3]s", f, p.from.address(f), p.to.address(f))
}
