package syntax

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// format is how to write the values of a field. What makes one is not inlined, since each of the many
// calls would add a closure to the binary.
type format struct {
	write                      func([]byte) string
	isAddress, isFlags, isName bool
}

var (
	decimal     = format{write: func(b []byte) string { return strconv.FormatUint(number(b), 10) }}
	hexadecimal = format{write: func(b []byte) string { return fmt.Sprintf("%#x", b) }}
	mac         = format{write: func(b []byte) string { return net.HardwareAddr(b).String() }}

	address = format{isAddress: true, write: func(b []byte) string {
		if addr, ok := netip.AddrFromSlice(b); ok {
			return addr.String()
		}
		return hexadecimal.write(b)
	}}
	// endpoint is an address, which in a map may have a port in the register after it.
	endpoint = format{write: func(b []byte) string {
		if at := len(b) - 4; at == net.IPv4len || at == net.IPv6len {
			return address.write(b[:at]) + " . " + decimal.write(b[at:at+2])
		}
		return address.write(b)
	}}
	deviceName = format{isName: true, write: func(b []byte) string {
		if name, _, whole := bytes.Cut(b, []byte{0}); whole {
			return `"` + string(name) + `"`
		}
		return `"` + string(b) + `*"`
	}}

	protocol = named(map[uint64]string{
		unix.IPPROTO_ICMP: "icmp", unix.IPPROTO_IGMP: "igmp", unix.IPPROTO_IPIP: "ipencap", unix.IPPROTO_TCP: "tcp",
		unix.IPPROTO_UDP: "udp", unix.IPPROTO_GRE: "gre", unix.IPPROTO_ESP: "esp", unix.IPPROTO_AH: "ah",
		unix.IPPROTO_ICMPV6: "ipv6-icmp", 112: "vrrp", unix.IPPROTO_SCTP: "sctp",
	})
	ipVersion  = named(map[uint64]string{unix.NFPROTO_IPV4: "ipv4", unix.NFPROTO_IPV6: "ipv6"})
	etherType  = named(map[uint64]string{unix.ETH_P_IP: "ip", unix.ETH_P_IPV6: "ip6", unix.ETH_P_ARP: "arp", unix.ETH_P_8021Q: "vlan"})
	linkType   = hostOrder(named(map[uint64]string{unix.ARPHRD_ETHER: "ether", unix.ARPHRD_LOOPBACK: "loopback"}))
	icmpType   = named(map[uint64]string{0: "echo-reply", 3: "destination-unreachable", 8: "echo-request", 11: "time-exceeded"})
	icmpv6Type = named(map[uint64]string{
		1: "destination-unreachable", 2: "packet-too-big", 3: "time-exceeded", 128: "echo-request", 129: "echo-reply",
		133: "nd-router-solicit", 134: "nd-router-advert", 135: "nd-neighbor-solicit", 136: "nd-neighbor-advert",
	})
	presence    = format{write: func(b []byte) string { return map[bool]string{true: "missing", false: "exists"}[isZero(b)] }}
	packetType  = listed("host", "broadcast", "multicast", "other")
	addressType = hostOrder(listed("unspec", "unicast", "local", "broadcast", "anycast", "multicast", "blackhole", "unreachable", "prohibit"))
	tcpFlags    = flags("fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr")
	ctState     = hostOrder(flags("invalid", "established", "related", "new", "", "", "untracked"))
	ctStatus    = hostOrder(flags("expected", "seen-reply", "assured", "confirmed", "snat", "dnat"))
)

func number(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}

// hostOrder returns f for values in the other byte order, if the host's is not the network's.
//
//go:noinline
func hostOrder(f format) format {
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		return f
	}
	write := f.write
	f.write = func(b []byte) string {
		b = slices.Clone(b)
		slices.Reverse(b)
		return write(b)
	}
	return f
}

//go:noinline
func named(names map[uint64]string) format {
	return format{write: func(b []byte) string {
		if name, ok := names[number(b)]; ok {
			return name
		}
		return decimal.write(b)
	}}
}

// listed names the values from zero on.
//
//go:noinline
func listed(names ...string) format {
	numbered := make(map[uint64]string)
	for i, name := range names {
		numbered[uint64(i)] = name
	}
	return named(numbered)
}

// flags names the bits, from the lowest on.
//
//go:noinline
func flags(names ...string) format {
	return format{isFlags: true, write: func(b []byte) string {
		var set []string
		rest := number(b)
		for bit, name := range names {
			if name != "" && rest&(1<<bit) != 0 {
				set, rest = append(set, name), rest&^(1<<bit)
			}
		}
		if rest != 0 || len(set) == 0 {
			set = append(set, fmt.Sprintf("%#x", rest))
		}
		return strings.Join(set, ",")
	}}
}
