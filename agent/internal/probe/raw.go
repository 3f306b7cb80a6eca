package probe

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
)

// rawSender sends crafted packets through the host's routes and firewall.
type rawSender struct {
	// probesMTU has it ignore the path MTU that the kernel has learnt, which would hide a narrow
	// router from every run but the first. The caller must then keep to the route's own.
	probesMTU bool
	sockets   map[rawKind]int
}

type rawKind struct{ ipv4, ipsec bool }

// send returns how many of the packets went, and an error only if none did.
func (r *rawSender) send(p *Probe, packets ...[]byte) (int, error) {
	fd, err := r.socketFor(p)
	if err != nil {
		return 0, err
	}
	// Naming the source address lets policy routing see it.
	return rawsyscall.Send(fd, rawsyscall.Way{From: p.Flow.Source.Addr(), To: p.Flow.Destination, Device: p.VRF.GetIndex()}, packets...)
}

func (r *rawSender) socketFor(p *Probe) (int, error) {
	kind := rawKind{p.Flow.Destination.Is4(), p.Flow.Port.IsIPsec()}
	if fd, open := r.sockets[kind]; open {
		return fd, nil
	}
	fd, err := p.openRawSocket(unix.IPPROTO_RAW)
	if err != nil {
		return -1, err
	}
	if r.probesMTU {
		if err := setMTUDiscovery(fd, p.Flow.Destination, unix.IP_PMTUDISC_PROBE); err != nil {
			unix.Close(fd)
			return -1, err
		}
	}
	if r.sockets == nil {
		r.sockets = map[rawKind]int{}
	}
	r.sockets[kind] = fd
	return fd, nil
}

func (r *rawSender) close() {
	for _, fd := range r.sockets {
		rawsyscall.Close(fd)
	}
}

// setMTUDiscovery takes one of the IP_PMTUDISC modes, which have the same numbers in IPv6.
func setMTUDiscovery(fd int, destination netip.Addr, mode int32) error {
	if destination.Is4() {
		return rawsyscall.SetOption(fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, mode)
	}
	return rawsyscall.SetOption(fd, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, mode)
}
