package witness

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/netstat"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
)

// A raw socket gets its copy before TCP or UDP checks the sum, so the witnesses check it themselves.

// corrupted reports whether a packet failed its checksum each time that it came in. Only the copies
// from devices say whether the kernel checks it at all. A later copy shows if something has mended it.
func corrupted(events []event) (failed bool) {
	for _, e := range events {
		switch {
		case e.checksum == wire.ChecksumRight, e.checksum == wire.ChecksumUnknown && !e.admitted:
			return false
		case !e.admitted:
			failed = true
		}
	}
	return failed
}

// sumDoubts is the sweep's datagrams whose sum was unfinished. A Tally sees no device, so only the
// kernel's count of errors tells whether that was sound.
type sumDoubts struct {
	errorsBefore uint64
	unfinished   map[sweptPath]bool
	// withheld says that some packet was not noted for its sum, which the kernel may have taken all the same.
	withheld bool
}

type sweptPath struct {
	pair     [2]netip.Addr
	position uint32
}

func isDatagram(p port.Port) bool { return p.Carrier().IsUDP() }

func (d *sumDoubts) begin(ports []port.Port) {
	if slices.ContainsFunc(ports, isDatagram) {
		d.errorsBefore, d.unfinished = udpChecksumErrors(), map[sweptPath]bool{}
	}
}

func udpChecksumErrors() uint64 {
	counters := netstat.Read(netstat.IPv4, netstat.IPv6)
	return counters["UdpInCsumErrors"] + counters["Udp6InCsumErrors"]
}

// isCorrupt reports whether a packet must not count as admitted, and notes those that may not.
func (t *Tally) isCorrupt(packet wire.Packet, copied tap.Packet) bool {
	checksum, flow := copied.Checksum(), packet.Flow
	t.mu.Lock()
	defer t.mu.Unlock()
	position, tested := t.positions[flow.Port]
	pair := [2]netip.Addr{flow.Source.Addr(), flow.Destination}
	hasRoom := t.admitted[pair] != nil || len(t.admitted) < mostTalliedPairs
	if checksum == wire.ChecksumUnfinished && tested && isDatagram(flow.Port) && hasRoom {
		t.sums.unfinished[sweptPath{pair, position}] = true
	}
	t.sums.withheld = t.sums.withheld || checksum == wire.ChecksumWrong
	return checksum == wire.ChecksumWrong
}

// strikeUnfinished leaves those datagrams in doubt if the kernel has refused any, for the trace to settle.
func (t *Tally) strikeUnfinished() {
	if len(t.sums.unfinished) == 0 || udpChecksumErrors() == t.sums.errorsBefore {
		return
	}
	t.sums.withheld = true
	for pair, admission := range t.admitted {
		admission.Ports = slices.DeleteFunc(admission.Ports, func(position uint32) bool { return t.sums.unfinished[sweptPath{pair, position}] })
	}
}
