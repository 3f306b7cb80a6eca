package resolve

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// loopbackServer has an address for every name that is not absent, and truncates the answer for large.test.
// It refuses TCP, and UDP too until start is called.
func loopbackServer(t *testing.T) (r *Resolver, start func()) {
	t.Helper()
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	address := conn.LocalAddr().(*net.UDPAddr)
	conn.Close()
	r = onFiles("hosts: dns", "", "search .")
	r.Patience, r.dns.servers = time.Minute, []netip.AddrPort{address.AddrPort()}

	return r, func() {
		conn, err := net.ListenUDP("udp4", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		server := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			reply, name := new(dns.Msg).SetReply(question), question.Question[0].Name
			if reply.Truncated = name == "large.test."; !reply.Truncated && !isAbsent(name) {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(192, 0, 2, 1)}}
			}
			_ = w.WriteMsg(reply) // The look-up would fail.
		})}
		go func() { _ = server.ActivateAndServe() }() // It ends with its socket.
	}
}

func wantRefused(t *testing.T, r *Resolver, name string) {
	t.Helper()
	if got := r.Lookup(t.Context(), name); got.GetOutcome() != pb.NameOutcome_NAME_OUTCOME_FAILED || !strings.Contains(got.GetDetail(), "refuses connections") {
		t.Errorf("%s: got %v, want a refusal", name, got)
	}
}

func wantFound(t *testing.T, r *Resolver, name string) {
	t.Helper()
	if got := r.Lookup(t.Context(), name); got.GetOutcome() != pb.NameOutcome_NAME_OUTCOME_FOUND {
		t.Errorf("%s: got %v, want an address", name, got)
	}
}

func TestAServerThatRefusedIsAskedAgainOnlyOnInsisting(t *testing.T) {
	r, start := loopbackServer(t)
	wantRefused(t, r, "first.test")
	start()
	wantRefused(t, r, "second.test")
	r.Insist = true
	wantFound(t, r, "second.test")
}

func TestRefusedTCPFailsOnlyTheNameThatNeedsIt(t *testing.T) {
	r, start := loopbackServer(t)
	start()
	wantRefused(t, r, "large.test")
	wantFound(t, r, "small.test")
}
