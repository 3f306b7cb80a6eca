package service

import (
	"net/netip"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/exchange"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/base/each"
)

// hairpinWatch sees the host's own SYNs to endpoints come back in, with another destination.
type hairpinWatch struct {
	endpoints map[netip.AddrPort]bool
	open      sync.Once
	tap       *tap.Tap
	sent      map[netip.AddrPort]netip.AddrPort // the endpoint, by the source
	cameBack  map[netip.AddrPort]netip.AddrPort // the new destination, by the endpoint
}

func newHairpinWatch(calls []exchange.Request) *hairpinWatch {
	return &hairpinWatch{
		endpoints: each.Set(each.Map(calls, func(call exchange.Request) netip.AddrPort { return call.Address })),
		sent:      map[netip.AddrPort]netip.AddrPort{}, cameBack: map[netip.AddrPort]netip.AddrPort{},
	}
}

// startIfSlow costs a quick call nothing, and is in time for the SYN that the kernel repeats after a second.
func (w *hairpinWatch) startIfSlow(call exchange.Request) *time.Timer {
	return time.AfterFunc(min(call.Patience/3, 400*time.Millisecond), func() {
		w.open.Do(func() {
			w.tap, _ = tap.Open(tap.Config{Points: []tap.Point{tap.AllDevices(wire.SYNFilter())}, Handle: w.hear}) // No tap is no evidence.
		})
	})
}

func (w *hairpinWatch) hear(packet tap.Packet) {
	flow, ok := wire.FlowOf(packet.Data)
	if !ok || packet.OtherHost {
		return
	}
	to := netip.AddrPortFrom(flow.Destination, flow.Port.Number)
	if packet.Outgoing && w.endpoints[to] {
		w.sent[flow.Source] = to
	} else if endpoint, own := w.sent[flow.Source]; own && !packet.Outgoing && to.Addr() != endpoint.Addr() {
		w.cameBack[endpoint] = to
	}
}

func (w *hairpinWatch) finish() (cameBack map[netip.AddrPort]netip.AddrPort) {
	w.open.Do(func() {}) // It waits for a tap that is being opened, and forbids a later one.
	if w.tap != nil {
		w.tap.Drain()
		w.tap.Close()
	}
	return w.cameBack
}
