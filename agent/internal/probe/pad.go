package probe

import (
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// padder sends the padded packets that follow some of a sweep's probes. It waits for no answer: the
// destination notes their sizes, and the kernel resets a SYN-ACK.
type padder struct {
	Sender
	raw rawSender
	due []*Probe
	// The source ports are reserved, so that the packets cannot be taken for a real connection's.
	tcpSource, udpSource Reservation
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
	source, kind := &d.udpSource, unix.SOCK_DGRAM
	if p.Flow.Port.IsTCP() {
		source, kind = &d.tcpSource, unix.SOCK_STREAM
	}
	if len(source.Ports) == 0 {
		*source = reserve(kind, 1, d.PickPort)
	}
	if len(source.Ports) == 0 {
		return
	}
	p.setSourcePort(source.Ports[0])
	if _, err := d.raw.send(p, d.Mark.Probe(p.Flow, newTag(), p.Size)); err == nil {
		p.Outcome = pb.Outcome_OUTCOME_SENT
	}
}

func (d *padder) close() {
	d.raw.close()
	d.tcpSource.Release()
	d.udpSource.Release()
}
