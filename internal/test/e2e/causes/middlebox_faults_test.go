package causes

import (
	"fmt"
	"slices"
)

var middleboxKinds = []kind{
	onHost("fragments: lost towards a host", anywhere, func(w *network, p path) *fault {
		if p.port.protocol != udp || p.from.aliased || p.from.Listening(string(udp), p.port.number) { // A service is sent none.
			return nil
		}
		want := at(p.from, networkBlock).saying("fragments")
		want.mayWarn = true
		f := onCable(w, p.from, toHost, []string{"ip frag-off & 0x1fff != 0 drop", "frag frag-off != 0 drop"}, p.reversed(), want)
		f.present = func() bool { return true } // A client's small datagrams still arrive.
		return f
	}),
}

// addMiddleboxes has the router meddle with handshakes in ways that harm no connection.
func (w *network) addMiddleboxes() {
	if !w.routed() {
		return
	}
	for _, box := range []struct{ trait, rule string }{
		{"a clamped MSS", "tcp flags syn tcp option maxseg size set 536"},
		{"stripped options", "tcp flags syn reset tcp option maxseg reset tcp option timestamp"},
	} {
		// A clamp makes a black hole harmless to TCP, which is a case of its own.
		onlyTCP := !slices.ContainsFunc(w.ports, func(p port) bool { return p.protocol != tcp })
		if !onlyTCP && w.has(box.trait, 4) {
			w.Router().Nft(fmt.Sprintf("table inet scrub { chain through { type filter hook forward priority 10; %s; }; }", box.rule))
		}
	}
}
