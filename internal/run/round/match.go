package round

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// identity is what a probe is recognised by. The network may change any one of its marks.
type identity struct {
	node                *evidence.Node
	destination, source string
	port                port.Port
	sourcePort, tag     uint32
}

// The ways to recognise a probe, the surest first. Each returns false where it does not apply.
var recognisers = []func(identity) (identity, bool){
	func(id identity) (identity, bool) { return id, true },
	func(id identity) (identity, bool) { // through address translation
		id.source, id.sourcePort = "", 0
		return id, id.tag != 0
	},
	func(id identity) (identity, bool) { // an empty datagram, through address translation
		id.source = ""
		return id, id.tag == 0
	},
}

func match(exchanges []*exchange, results map[*evidence.Node]*pb.CollectResult) {
	matched := map[*pb.ReceivedProbe]bool{}
	for _, recognise := range recognisers {
		arrivals := map[identity][]*pb.ReceivedProbe{}
		for node, result := range results {
			for _, got := range result.GetReceived() {
				if matched[got] {
					continue
				}
				id, ok := recognise(identity{node, got.GetDestination(), got.GetSource(),
					port.FromProto(got.GetPort()), got.GetSourcePort(), got.GetTag()})
				if ok {
					arrivals[id] = append(arrivals[id], got)
				}
			}
		}
		for _, x := range exchanges {
			if x.received != nil {
				continue
			}
			id, ok := recognise(identity{x.Destination.Node, x.Destination.Held().String(),
				x.expectedSource(), x.Port, x.sent.GetSourcePort(), x.sent.GetTag()})
			if ok && len(arrivals[id]) == 1 && !matched[arrivals[id][0]] {
				x.received = arrivals[id][0]
				matched[x.received] = true
			}
		}
	}
	matchRenumbered(exchanges, results, matched)
	matchUntagged(exchanges, results, matched)
}

// matchRenumbered serves where a firewall rewrites sequence numbers. If a flow has fewer arrivals
// than probes, they go to those that were answered, and then to the smallest.
func matchRenumbered(exchanges []*exchange, results map[*evidence.Node]*pb.CollectResult, matched map[*pb.ReceivedProbe]bool) {
	pending := each.Where(exchanges, func(x *exchange) bool { return x.received == nil })
	if len(pending) == 0 {
		return
	}
	arrivals := map[identity][]*pb.ReceivedProbe{}
	for node, result := range results {
		for _, got := range each.Where(result.GetReceived(), func(got *pb.ReceivedProbe) bool { return !matched[got] }) {
			flow := identity{node, got.GetDestination(), got.GetSource(), port.FromProto(got.GetPort()), got.GetSourcePort(), 0}
			arrivals[flow] = append(arrivals[flow], got)
		}
	}
	slices.SortStableFunc(pending, func(a, b *exchange) int { return cmp.Compare(a.sent.GetSize(), b.sent.GetSize()) })
	for _, x := range slices.Concat(each.Where(pending, (*exchange).wasAnswered), pending) {
		flow := identity{x.Destination.Node, x.Destination.Addr().String(), x.sent.GetSource(), x.Port, x.sent.GetSourcePort(), 0}
		if left := arrivals[flow]; x.received == nil && len(left) > 0 {
			x.received, matched[left[0]], arrivals[flow] = left[0], true, left[1:]
		}
	}
}

func (x *exchange) wasAnswered() bool {
	kind := x.sent.GetTestimony().GetAnswerKind()
	return kind == pb.AnswerKind_ANSWER_KIND_ACCEPT || kind == pb.AnswerKind_ANSWER_KIND_RESET
}

// matchUntagged serves the probes that have no tag and whose source port is rewritten. They cannot
// be told apart, but any of them shows the same of its path.
func matchUntagged(exchanges []*exchange, results map[*evidence.Node]*pb.CollectResult, matched map[*pb.ReceivedProbe]bool) {
	const beyondChance = 3 // arrivals from an address that sent nothing
	senders := map[string]bool{}
	for _, x := range exchanges {
		senders[x.sent.GetSource()], senders[x.expectedSource()] = true, true
	}
	pending := each.Where(exchanges, func(x *exchange) bool { return x.received == nil && x.sent.GetTag() == 0 && x.wasSent() })
	for _, group := range each.GroupBy(pending, func(x *exchange) evidence.Path { return x.Path }) {
		path := group.Key
		arrivals := each.Where(results[path.Destination.Node].GetReceived(), func(got *pb.ReceivedProbe) bool {
			return !matched[got] && got.GetDestination() == path.Destination.Held().String() && port.FromProto(got.GetPort()) == path.Port
		})
		own := each.Where(arrivals, func(got *pb.ReceivedProbe) bool { return got.GetSource() == path.SeenSource().String() })
		if strangers := each.Where(arrivals, func(got *pb.ReceivedProbe) bool { return !senders[got.GetSource()] }); own == nil && len(strangers) >= beyondChance {
			own = strangers
		}
		for i, x := range group.Items[:min(len(group.Items), len(own))] {
			x.received, matched[own[i]] = own[i], true
		}
	}
}

// expectedSource returns the address that a probe should arrive from.
func (x *exchange) expectedSource() string {
	if x.sent.GetSource() == x.Source.Held().String() {
		return x.SeenSource().String()
	}
	return x.sent.GetSource()
}

// wasSent reports whether a probe without a tag is known to have gone: it was answered, or it is a datagram that was not stopped.
func (x *exchange) wasSent() bool {
	outcome := x.sent.GetOutcome()
	return outcome == pb.Outcome_OUTCOME_ANSWERED || outcome == pb.Outcome_OUTCOME_REFUSED || outcome == pb.Outcome_OUTCOME_SENT
}
