package resolve

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const hostsPath = "/etc/hosts"

// hostEntry is one line's address for a name.
type hostEntry struct {
	line int
	addr netip.Addr
}

// hostsFile is the entries of /etc/hosts, by name in lower case.
type hostsFile map[string][]hostEntry

func parseHosts(text string) hostsFile {
	file, number := hostsFile{}, 0
	for line := range strings.Lines(strings.ToLower(text)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		// A no-break space, as from a web page, divides nothing for the C library.
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n\v\f", r) })
		if len(fields) == 0 {
			continue
		}
		addr, valid := parseAddr(fields[0])
		for _, name := range fields[1:] {
			if known := file[name]; valid && (len(known) == 0 || known[len(known)-1].line != number) {
				file[name] = append(known, hostEntry{number, addr})
			}
		}
	}
	return file
}

func (f hostsFile) lookup(name string) answer {
	entries := f[strings.TrimSuffix(name, ".")]
	if len(entries) == 0 {
		return answer{status: notFound, origin: hostsPath}
	}
	found := answer{kind: pb.NameSource_NAME_SOURCE_HOSTS_FILE}
	var lines []string
	for _, entry := range entries[:min(len(entries), mostAddresses)] {
		found.addresses, lines = append(found.addresses, entry.addr), append(lines, strconv.Itoa(entry.line))
	}
	found.origin = hostsPath + ":" + strings.Join(lines, ",")
	return found
}

// myHostname answers as nss-myhostname(8) does for localhost and the host's own name.
func (r *Resolver) myHostname(name string) answer {
	found := answer{kind: pb.NameSource_NAME_SOURCE_MYHOSTNAME, origin: "myhostname"}
	switch name = strings.TrimSuffix(name, "."); {
	case strings.HasSuffix("."+strings.TrimSuffix(name, ".localdomain"), ".localhost"):
		found.addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	case name == r.hostname:
		if found.addresses = ownAddresses(); len(found.addresses) == 0 {
			found.addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 2}), netip.IPv6Loopback()}
		}
	default:
		return answer{status: notFound}
	}
	return found
}

func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs() // With none, the module too falls back on loopback.
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	return own
}
