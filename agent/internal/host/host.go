// Package host reads the machine's network state. It changes nothing.
package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Describe returns what the kernel knows of the host. The agent adds what it knows of itself.
func Describe() (*pb.Host, error) {
	links, err := Links()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if link.GetSlave() != nil || link.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE {
			describeCard(link)
		}
	}
	routes, omitted, err := routes(Names(links))
	if err != nil {
		return nil, err
	}
	rules, err := routingRules()
	if err != nil {
		return nil, err
	}
	return &pb.Host{
		RoutingRules:  rules,
		Kernel:        readText("/proc/sys/kernel/osrelease"),
		Machine:       machine(),
		RawSockets:    canOpenRawSockets(),
		Links:         links,
		Routes:        routes,
		RoutesOmitted: uint32(omitted),
		Tables:        Tables(),
	}, nil
}

// Names maps each link's index to its name.
func Names(links []*pb.Link) map[int]string {
	names := make(map[int]string, len(links))
	for _, link := range links {
		names[int(link.GetIndex())] = link.GetName()
	}
	return names
}

func canOpenRawSockets() bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return false
	}
	unix.Close(fd)
	return true
}

// dump repeats a netlink listing that a concurrent change interrupted. A partial one is never
// returned, since absence from it would prove nothing.
func dump[T any](what string, list func() ([]T, error)) (items []T, err error) {
	const attempts = 10
	for range attempts {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", what, err)
	}
	return items, nil
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func addrText(ip net.IP) string {
	if len(ip) == 0 {
		return ""
	}
	return addrOf(ip).String()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	bits, size := network.Mask.Size()
	if size == 8*net.IPv6len {
		return netip.PrefixFrom(netip.AddrFrom16([16]byte(network.IP.To16())), bits)
	}
	return netip.PrefixFrom(addrOf(network.IP), bits)
}

// macText returns "" for anything but an Ethernet address that names something.
func macText(mac net.HardwareAddr) string {
	if len(mac) != 6 || [6]byte(mac) == [6]byte{} {
		return ""
	}
	return mac.String()
}

// readText returns "" for a file that this kernel or namespace does not have.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func readNumber(path string) uint32 {
	n, _ := strconv.ParseUint(readText(path), 10, 32)
	return uint32(n)
}
