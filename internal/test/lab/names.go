package lab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

// nameFiles keeps the machine's own names and servers away from lab hosts.
var nameFiles = map[string]string{
	"hosts": "127.0.0.1 localhost\n", "resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n",
}

// ownNameFiles covers those files in /etc. It needs a mount namespace with a /run of its own.
func ownNameFiles() error {
	for name, text := range nameFiles {
		own, path := "/run/lab-"+name, "/etc/"+name
		err := os.WriteFile(own, []byte(text), 0o644)
		link, _ := os.Readlink(path)
		if _, rest, inRun := strings.Cut(link, "/run/"); inRun { // as to systemd-resolved's file
			target := "/run/" + rest
			err = errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
		}
		if err == nil {
			err = unix.Mount(own, path, "", unix.MS_BIND, "")
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("covering %s: %w", path, err)
		}
	}
	return nil
}

// SetEtc replaces the host's "hosts", "resolv.conf" or "nsswitch.conf".
func (h *Host) SetEtc(name string, lines ...string) {
	h.lab.t.Helper()
	h.check(h.namespaces.inhabit(func() error {
		return os.WriteFile("/run/lab-"+name, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	}), "writing /etc/%s", name)
}

// Zone is the addresses of full names, without the last dot.
type Zone map[string][]string

// NameServer is a DNS server on a host.
type NameServer struct {
	questions atomic.Uint32
	sockets   []io.Closer
}

// Questions returns how many it has got.
func (s *NameServer) Questions() int { return int(s.questions.Load()) }

// Stop closes its ports.
func (s *NameServer) Stop() {
	for _, socket := range s.sockets {
		socket.Close()
	}
}

// ServeDNS answers from a zone on an address of the host, by UDP and TCP, until the test ends. With
// inTurn, each answer has only the next of a name's addresses.
func (h *Host) ServeDNS(address string, zone Zone, inTurn bool) *NameServer {
	h.lab.t.Helper()
	var conn net.PacketConn
	var err error
	h.Do(func() { conn, err = net.ListenPacket("udp", net.JoinHostPort(address, "53")) })
	h.check(err, "opening the DNS port")
	listener := h.Listen(address, 53)
	s := &NameServer{sockets: []io.Closer{conn, listener}}
	h.lab.t.Cleanup(s.Stop)

	var turn atomic.Uint32
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		s.questions.Add(1)
		question, reply := query.Question[0], new(dns.Msg).SetReply(query)
		addresses, known := zone[strings.TrimSuffix(question.Name, ".")]
		if !known {
			reply.Rcode = dns.RcodeNameError
		}
		for _, text := range addresses {
			header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
			if addr := netip.MustParseAddr(text); addr.Is4() && question.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
			} else if addr.Is6() && question.Qtype == dns.TypeAAAA {
				reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
			}
		}
		if inTurn && len(reply.Answer) > 1 {
			reply.Answer = reply.Answer[int(turn.Add(1))%len(reply.Answer):][:1]
		}
		_ = w.WriteMsg(reply) // The client may have gone.
	})
	for _, server := range []*dns.Server{{PacketConn: conn, Handler: handler}, {Listener: listener, Handler: handler}} {
		go func() { _ = server.ActivateAndServe() }() // It ends when the port is closed.
	}
	return s
}
