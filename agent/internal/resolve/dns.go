package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/miekg/dns"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	mostServers = 3 // MAXNS of resolv.h
	dnsPort     = 53
	// attempts is how often each server is asked, so that one lost datagram fails no name.
	attempts = 2
	// rotations is how often to ask again, for the addresses that a server hands out in turn.
	rotations = 3
)

var resolvedStub = netip.MustParseAddr("127.0.0.53")

// nameServers is what resolv.conf says.
type nameServers struct {
	config   *dns.ClientConfig
	servers  []netip.AddrPort
	upstream []netip.AddrPort // of systemd-resolved
	// silent is set once a question has gone unanswered by all.
	silent atomic.Bool
	// absent is set once all have refused a question or could not be reached, which holds for any name.
	absent    atomic.Pointer[answer]
	overtaken *overtaken
}

// parseResolvConf takes the host's file, and the one in which systemd-resolved lists its own servers.
func parseResolvConf(text, resolved, hostname string) *nameServers {
	n := &nameServers{overtaken: newOvertaken()}
	n.config, n.servers = readConfig(text)
	_, n.upstream = readConfig(resolved)
	if len(n.servers) == 0 {
		n.servers = []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsPort)}
	}
	if _, domain, _ := strings.Cut(hostname, "."); len(n.config.Search) == 0 && domain != "" {
		n.config.Search = []string{domain}
	}
	return n
}

func readConfig(text string) (config *dns.ClientConfig, servers []netip.AddrPort) {
	config, err := dns.ClientConfigFromReader(strings.NewReader(text))
	if err != nil {
		config = &dns.ClientConfig{Ndots: 1}
	}
	for _, server := range config.Servers {
		if addr, err := netip.ParseAddr(server); err == nil && len(servers) < mostServers {
			servers = append(servers, netip.AddrPortFrom(addr, dnsPort))
		}
	}
	return config, servers
}

// candidates returns the full names to try, in order.
func (n *nameServers) candidates(name string) []string {
	return each.Where(each.Distinct(n.config.NameList(name), strings.ToLower), func(full string) bool {
		_, valid := dns.IsDomainName(full)
		return valid
	})
}

func (n *nameServers) describe(server netip.AddrPort) string {
	address := func(s netip.AddrPort) string { return s.Addr().String() }
	switch {
	case server.Addr() != resolvedStub:
		return "DNS server " + address(server)
	case len(n.upstream) == 0:
		return "systemd-resolved"
	default:
		return "systemd-resolved (with " + words.List(each.Map(n.upstream, address)) + ")"
	}
}

func (n *nameServers) lookup(ctx context.Context, name string, options Options) answer {
	if n.silent.Load() && !options.Insist {
		return answer{status: unavailable, unasked: true, final: true, trouble: "DNS had left other names unanswered"}
	}
	if a := n.absent.Load(); a != nil && !options.Insist {
		return *a
	}
	result, begun := answer{status: notFound}, time.Now()
	for _, full := range n.candidates(name) {
		switch a := n.askBoth(ctx, full, options.Patience); {
		case a.status == success:
			for i := 0; i < rotations && options.Insist; i++ {
				a.addresses = append(a.addresses, n.askBoth(ctx, full, options.Patience/(4*rotations)).addresses...)
			}
			if full != dns.Fqdn(name) {
				a.fullName = strings.TrimSuffix(full, ".")
			}
			return a
		case a.status == unavailable:
			if time.Since(begun) >= options.Patience {
				n.silent.Store(true)
			} else if !a.unasked && !a.heard {
				n.absent.Store(&a)
			}
			return a
		case result.status == notFound: // A server's failure for one candidate outweighs its denial of the next.
			result = a
		}
	}
	return result
}

// askBoth asks for IPv4 and IPv6 addresses at once.
func (n *nameServers) askBoth(ctx context.Context, full string, patience time.Duration) answer {
	var v6 answer
	var asking sync.WaitGroup
	asking.Go(func() { v6 = n.ask(ctx, full, dns.TypeAAAA, patience) })
	v4 := n.ask(ctx, full, dns.TypeA, patience)
	asking.Wait()
	if v4.status != success && v6.status == success {
		return v6
	}
	v4.addresses = append(v4.addresses, v6.addresses...)
	return v4
}

// ask takes the servers in their order. A program waits seconds for each; here the next is asked
// after a share of the patience, while the earlier ones may still answer.
func (n *nameServers) ask(run context.Context, full string, kind uint16, patience time.Duration) answer {
	ctx, cancel := context.WithTimeout(run, patience)
	defer cancel()
	turns := slices.Repeat(n.servers, attempts)
	type reply struct {
		server netip.AddrPort
		answer
	}
	replies, failures := make(chan reply, len(turns)), map[netip.AddrPort]answer{}
	for asked, pending := 0, 0; asked < len(turns) || pending > 0; {
		var next <-chan time.Time
		if asked < len(turns) {
			server := turns[asked]
			if failure, failed := failures[server]; failed && !failure.heard { // The network has refused, or time is up.
				asked++
				continue
			}
			go func() { replies <- reply{server, n.exchange(ctx, server, full, kind)} }()
			asked, pending, next = asked+1, pending+1, time.After(patience/time.Duration(len(turns)))
		}
		select {
		case r := <-replies:
			if pending--; r.status == success || r.status == notFound {
				n.overtaken.note(n.servers, r.server, question{full, kind})
				return r.answer
			}
			if _, known := failures[r.server]; !known {
				failures[r.server] = r.answer
			}
		case <-next:
		}
	}
	if run.Err() != nil {
		return outOfTime("dns")
	}
	failed := answer{status: unavailable}
	for _, failure := range failures {
		failed.status, failed.heard = max(failed.status, failure.status), failed.heard || failure.heard
	}
	failed.trouble = strings.Join(each.Distinct(n.servers, func(s netip.AddrPort) string { return failures[s].trouble }), "; ")
	return failed
}

func (n *nameServers) exchange(ctx context.Context, server netip.AddrPort, full string, kind uint16) answer {
	question := new(dns.Msg).SetQuestion(full, kind)
	reply, err := roundTrip(ctx, "udp", server, question)
	a := answer{status: notFound, kind: pb.NameSource_NAME_SOURCE_DNS, origin: n.describe(server), heard: reply != nil}
	if reply != nil && reply.Truncated {
		reply, err = roundTrip(ctx, "tcp", server, question)
	}
	switch errno, refused := errors.AsType[syscall.Errno](err); {
	case errno == syscall.ECONNREFUSED:
		a.status, a.trouble = unavailable, a.origin+" refuses connections"
	case refused:
		a.status, a.trouble = unavailable, fmt.Sprintf("%s cannot be reached (%v)", a.origin, errno)
	case err != nil:
		a.status, a.trouble = unavailable, a.origin+" does not answer"
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		a.status, a.trouble = tryAgain, a.origin+" answers "+dns.RcodeToString[reply.Rcode]
	default:
		if a.addresses = addressesIn(reply); len(a.addresses) > 0 {
			a.status = success
		}
	}
	return a
}

// roundTrip returns only once it has an answer or an error from the network, or ctx has ended.
func roundTrip(ctx context.Context, network string, server netip.AddrPort, question *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: time.Hour, UDPSize: dns.DefaultMsgSize}
	conn, err := client.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply, _, err := client.ExchangeWithConn(question, conn)
	return reply, err
}

// addressesIn takes the addresses at the end of a chain of CNAMEs too.
func addressesIn(reply *dns.Msg) (addresses []netip.Addr) {
	for _, record := range reply.Answer {
		var ip []byte
		switch r := record.(type) {
		case *dns.A:
			ip = r.A
		case *dns.AAAA:
			ip = r.AAAA
		}
		if addr, valid := netip.AddrFromSlice(ip); valid {
			addresses = append(addresses, addr.Unmap())
		}
	}
	return addresses
}
