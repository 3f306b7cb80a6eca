package probe

import (
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
)

// rawSender sends crafted packets through the host's routes and firewall. It holds a socket for each
// family, by whether that is IPv4.
type rawSender map[bool]int

func (r rawSender) send(p *Probe, packet []byte) (err error) {
	source := p.Flow.Source.Addr()
	fd, open := r[source.Is4()]
	if !open {
		if fd, err = openSocket(source, unix.SOCK_RAW, unix.IPPROTO_RAW); err != nil {
			return err
		}
		r[source.Is4()] = fd
	}
	// Naming the source address lets policy routing see it.
	return rawsyscall.Send(fd, packet, rawsyscall.Way{From: source, To: p.Flow.Destination, Device: p.VRF.GetIndex()})
}

func (r rawSender) close() {
	for _, fd := range r {
		rawsyscall.Close(fd)
	}
}
