package rules

import (
	"encoding/binary"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// IPSets finds an ipset by the index that a rule has for it, or returns nil if it cannot be read.
type IPSets func(index uint16) *IPSet

// The commands and attributes of linux/netfilter/ipset/ip_set.h that package nl lacks.
const (
	ipsetGetByIndex    = 15
	ipsetAttrIndex     = 11
	ipsetAttrBitmask   = 12
	ipsetFlagHeader    = 1 << 2
	ipsetProtocolIndex = 7 // The first with ipsetGetByIndex, in Linux 5.0.
)

func noIPSets(uint16) *IPSet { return nil }

// ReadIPSets returns a function that reads each set once. Large lists of bans are left unread, since
// every run would pay for them.
func ReadIPSets(kernel Kernel) IPSets {
	reader := &ipsetReader{kernel: kernel, room: 100_000, byIndex: map[uint16]*IPSet{}}
	return reader.at
}

type ipsetReader struct {
	kernel  Kernel
	room    int // For more elements.
	byIndex map[uint16]*IPSet
}

func (r *ipsetReader) at(index uint16) *IPSet {
	set, read := r.byIndex[index]
	if read {
		return set
	}
	replies, err := r.ask(ipsetGetByIndex, forOne, nl.NewRtAttr(ipsetAttrIndex|unix.NLA_F_NET_BYTEORDER, binary.BigEndian.AppendUint16(nil, index)))
	if err == nil && len(replies) > 0 {
		_, attrs := replies[0].parts()
		set = r.named(attrs.text(nl.IPSET_ATTR_SETNAME))
	}
	r.byIndex[index] = set
	return set
}

func (r *ipsetReader) named(name string) *IPSet {
	unread := &IPSet{Name: name}
	byName := textAttribute(nl.IPSET_ATTR_SETNAME, name)
	headers, err := r.ask(nl.IPSET_CMD_LIST, forAll, byName, nl.NewRtAttr(nl.IPSET_ATTR_FLAGS|unix.NLA_F_NET_BYTEORDER, nl.BEUint32Attr(ipsetFlagHeader)))
	if err != nil || len(headers) == 0 {
		return unread
	}
	_, header := headers[0].parts()
	size := int(header.get(nl.IPSET_ATTR_DATA).number(nl.IPSET_ATTR_ELEMENTS))
	if size > r.room {
		return unread
	}
	r.room -= size
	messages, err := r.ask(nl.IPSET_CMD_LIST, forAll, byName)
	if err != nil {
		return unread
	}
	return decodeIPSet(messages, r.named) // The kernel allows no list within a list.
}

func (r *ipsetReader) ask(command, flags uint16, attrs ...*nl.RtAttr) ([]Message, error) {
	protocol := nl.NewRtAttr(nl.IPSET_ATTR_PROTOCOL, []byte{ipsetProtocolIndex})
	return collect(r.kernel, newQuestion(unix.NFNL_SUBSYS_IPSET, command, flags, IPv4, append([]*nl.RtAttr{protocol}, attrs...)...))
}
