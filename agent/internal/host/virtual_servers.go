package host

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// VirtualServer is an address and port that IPVS balances.
type VirtualServer struct {
	Address  netip.AddrPort
	Protocol pb.Protocol
}

// VirtualServers returns the backends to which IPVS gives each one's new connections.
func VirtualServers() (map[VirtualServer][]netip.Addr, error) {
	table, err := os.ReadFile("/proc/net/ip_vs")
	if errors.Is(err, fs.ErrNotExist) { // The module is not loaded.
		return nil, nil
	}
	return parseVirtualServers(string(table)), err
}

func parseVirtualServers(table string) map[VirtualServer][]netip.Addr {
	protocols := map[string]pb.Protocol{"TCP": pb.Protocol_PROTOCOL_TCP, "UDP": pb.Protocol_PROTOCOL_UDP}
	servers := map[VirtualServer][]netip.Addr{}
	var current VirtualServer
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		const weight = 3 // It is zero for a backend that is being drained.
		switch address := parseHexSocket(fields[1]); {
		case fields[0] != "->":
			if current = (VirtualServer{address, protocols[fields[0]]}); address.IsValid() {
				servers[current] = nil
			}
		case current.Address.IsValid() && address.IsValid() && len(fields) > weight && fields[weight] != "0":
			servers[current] = append(servers[current], address.Addr())
		}
	}
	return servers
}

// parseHexSocket reads C0000201:01BB, or an IPv6 address in brackets with such a port. The result is invalid for other text.
func parseHexSocket(text string) netip.AddrPort {
	digits, err := hex.DecodeString(strings.NewReplacer("[", "", "]", "", ":", "").Replace(text))
	if err != nil || len(digits) < 2 {
		return netip.AddrPort{}
	}
	addr, _ := netip.AddrFromSlice(digits[:len(digits)-2])
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(digits[len(digits)-2:]))
}
