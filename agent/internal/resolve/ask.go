package resolve

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/probemesh/probemesh/internal/base/each"
)

// Ask puts one question to the name server at the far end of a connection. It returns the response
// code, such as "NXDOMAIN", and the addresses in ascending order.
func Ask(conn net.Conn, name string, ipv6 bool) (code string, addresses []netip.Addr, err error) {
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA)
	if ipv6 {
		question.Question[0].Qtype = dns.TypeAAAA
	}
	framed := &dns.Conn{Conn: conn, UDPSize: dns.DefaultMsgSize}
	if err := framed.WriteMsg(question); err != nil {
		return "", nil, err
	}
	reply, err := framed.ReadMsg()
	if err != nil {
		return "", nil, err
	}
	if !reply.Response || reply.Id != question.Id {
		return "", nil, dns.ErrId
	}
	addresses = slices.SortedFunc(slices.Values(addressesIn(reply)), netip.Addr.Compare)
	return cmp.Or(dns.RcodeToString[reply.Rcode], fmt.Sprint("code ", reply.Rcode)), each.AtMost(mostAddresses, addresses), nil
}
