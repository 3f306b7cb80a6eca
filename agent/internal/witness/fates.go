package witness

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// Filtered returns the TCP flows to the host's own addresses in which its filters have silently dropped every
// probe, and whether the fates of as many probes as expected are known. The kernel's drops must have been drained.
func (l *Log) Filtered(expected int, isOwn func(netip.Addr) bool) (flows []wire.Flow, known bool) {
	complete := l.tap.Drain()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.round.Complete = l.round.Complete && complete
	return l.round.filtered(expected, isOwn)
}

func (r *Round) filtered(expected int, isOwn func(netip.Addr) bool) (flows []wire.Flow, known bool) {
	settled := 0
	for flow, events := range r.received {
		if !flow.Port.IsTCP() || !isOwn(flow.Destination) { // Others were flooded, or are being routed.
			continue
		}
		tags, dropped := probeTags(events, false), 0
		for _, tag := range tags {
			mayBeAnswered := func(e event) bool { return e.IsAnswer() && e.Answers(tag) || e.admitted && e.Tag == tag }
			switch {
			case slices.ContainsFunc(events, mayBeAnswered):
				settled++
			case r.droppedByFilter(flow, tag):
				settled++
				dropped++
			}
		}
		if dropped > 0 && dropped == len(tags) {
			flows = append(flows, flow)
		}
	}
	return flows, settled >= expected && r.Complete
}

// droppedByFilter takes no other reason. For those, the kernel also drops copies of a packet that arrives.
func (r *Round) droppedByFilter(flow wire.Flow, tag uint32) bool {
	return slices.ContainsFunc(r.drops[ownFlow(flow)], func(d drop) bool {
		reason := d.told.GetReason()
		return d.IsProbe() && d.Tag == tag && (reason == "NETFILTER_DROP" || reason == "TC_INGRESS")
	})
}
