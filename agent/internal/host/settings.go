package host

import (
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const ipv4Conf = "/proc/sys/net/ipv4/conf/"

// commonSettings is the sysctls for "all" devices. The kernel applies the larger of these and a device's own.
type commonSettings struct{ rpFilter, arpFilter, arpIgnore uint32 }

func readCommonSettings() commonSettings {
	return commonSettings{readNumber(ipv4Conf + "all/rp_filter"), readNumber(ipv4Conf + "all/arp_filter"), readNumber(ipv4Conf + "all/arp_ignore")}
}

// describe gives a link the settings that apply to it, given its IFLA_AF_SPEC.
func (all commonSettings) describe(link *pb.Link, families []byte) {
	const rpFilter, arpFilter, arpIgnore = 7, 12, 18 // IPV4_DEVCONF_*, less one.
	const acceptRA = 3                               // DEVCONF_ACCEPT_RA
	ipv4 := attribute(families, unix.AF_INET, unix.IFLA_INET_CONF)
	link.ReversePathFilter = reversePathFilterOf(max(all.rpFilter, numberAt(ipv4, rpFilter)))
	link.ArpFilter = max(all.arpFilter, numberAt(ipv4, arpFilter)) != 0
	link.ArpIgnore = max(all.arpIgnore, numberAt(ipv4, arpIgnore))
	link.AcceptRa = numberAt(attribute(families, unix.AF_INET6, unix.IFLA_INET6_CONF), acceptRA)
}

func reversePathFilter(device string) pb.ReversePathFilter {
	return reversePathFilterOf(max(readNumber(ipv4Conf+"all/rp_filter"), readNumber(ipv4Conf+device+"/rp_filter")))
}

func reversePathFilterOf(setting uint32) pb.ReversePathFilter {
	switch setting {
	case 0:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_UNSPECIFIED
	case 1:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT
	default:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_LOOSE
	}
}
