package probe

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// padder sends the padded packets that follow some of a sweep's probes. It waits for no answer: the
// destination notes their sizes, and the kernel resets a SYN-ACK.
type padder struct {
	Sender
	raw      rawSender
	due      []*Probe
	reserved map[socketKind]reservedPort
}

type socketKind struct{ ipv4, tcp bool }

// reservedPort is bound on every address, so that its packets cannot be taken for a real connection's.
type reservedPort struct {
	fd     int
	number uint16
}

// follow queues a probe's padded packet, unless the probe has shown that it would be in vain.
func (d *padder) follow(p *Probe) {
	answered := p.Outcome == pb.Outcome_OUTCOME_ANSWERED || p.Outcome == pb.Outcome_OUTCOME_REFUSED
	if p.Padded != nil && (answered || p.Outcome == pb.Outcome_OUTCOME_SENT && p.Flow.Port.IsOneWay()) {
		p.Padded.VRF = p.VRF
		d.due = append(d.due, p.Padded)
	}
}

// sendNext leaves a packet without an outcome if it cannot be sent, as on a narrow route. The trace then sends another.
func (d *padder) sendNext() {
	p := d.due[0]
	d.due = d.due[1:]
	number, err := d.reserve(p)
	if err != nil {
		return
	}
	p.setSourcePort(number)
	if d.raw.send(p, d.Mark.Probe(p.Flow, newTag(), p.Size)) == nil {
		p.Outcome = pb.Outcome_OUTCOME_SENT
	}
}

func (d *padder) reserve(p *Probe) (uint16, error) {
	kind := socketKind{p.Flow.Destination.Is4(), p.Flow.Port.IsTCP()}
	if held, found := d.reserved[kind]; found {
		return held.number, nil
	}
	fd, err := openReservingSocket(p)
	if err != nil {
		return 0, err
	}
	var everywhere Probe
	everywhere.Flow.Source = netip.AddrPortFrom(unspecified(p.Flow.Destination), 0)
	if err := d.bind(fd, &everywhere); err != nil {
		unix.Close(fd)
		return 0, err
	}
	d.reserved[kind] = reservedPort{fd, everywhere.Flow.Source.Port()}
	return everywhere.Flow.Source.Port(), nil
}

func (d *padder) close() {
	for _, held := range d.reserved {
		rawsyscall.Close(held.fd)
	}
}

func unspecified(like netip.Addr) netip.Addr {
	if like.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}
