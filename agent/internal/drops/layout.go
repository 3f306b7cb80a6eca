package drops

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// layout is where this kernel keeps what the program reads, and how it numbers its reasons.
type layout struct {
	skbDevice, skbRoute, skbHead, skbTail, skbNetworkHeader int32
	routeDevice                                             int32
	deviceIndex, deviceNamespace                            int32
	namespaceInode                                          int32

	reasons map[uint32]string
}

var errNoReasons = errors.New("its kernel gives no reasons, which came with Linux 5.17")

func readLayout(types *btf.Spec) (l layout, err error) {
	var reasons *btf.Enum
	if types.TypeByName("skb_drop_reason", &reasons) != nil {
		return l, errNoReasons
	}
	l.reasons = make(map[uint32]string, len(reasons.Values))
	for _, reason := range reasons.Values {
		l.reasons[uint32(reason.Value)] = strings.Clone(strings.TrimPrefix(reason.Name, "SKB_DROP_REASON_"))
	}

	const pointer = 8 // The program is for 64 bits.
	for _, field := range []struct {
		offset *int32
		size   int
		path   string
	}{
		{&l.skbDevice, pointer, "sk_buff.dev"},
		{&l.skbRoute, pointer, "sk_buff._skb_refdst"},
		{&l.skbHead, pointer, "sk_buff.head"},
		{&l.skbTail, 4, "sk_buff.tail"},
		{&l.skbNetworkHeader, 2, "sk_buff.network_header"},
		{&l.routeDevice, pointer, "dst_entry.dev"},
		{&l.deviceIndex, 4, "net_device.ifindex"},
		{&l.deviceNamespace, pointer, "net_device.nd_net.net"},
		{&l.namespaceInode, 4, "net.ns.inum"},
	} {
		var found bool
		if *field.offset, found = offsetOf(types, field.path, field.size); !found {
			return l, fmt.Errorf("its kernel has no %s of %d bytes", field.path, field.size)
		}
	}
	return l, nil
}

// offsetOf finds a field by the name of its struct and those of the members that lead to it.
func offsetOf(types *btf.Spec, path string, size int) (offset int32, found bool) {
	names := strings.Split(path, ".")
	var outer *btf.Struct
	if types.TypeByName(names[0], &outer) != nil {
		return 0, false
	}
	field := btf.Member{Type: outer}
	for _, name := range names[1:] {
		if field, found = member(field, name); !found {
			return 0, false
		}
	}
	actual, err := btf.Sizeof(field.Type)
	return int32(field.Offset.Bytes()), err == nil && actual == size && field.BitfieldSize == 0
}

// member looks into members without a name too, as C does. Offsets add up.
func member(of btf.Member, name string) (btf.Member, bool) {
	var members []btf.Member
	switch composite := btf.UnderlyingType(of.Type).(type) {
	case *btf.Struct:
		members = composite.Members
	case *btf.Union:
		members = composite.Members
	}
	for _, m := range members {
		m.Offset += of.Offset
		if m.Name == name {
			return m, true
		}
		if m.Name != "" {
			continue
		}
		if inner, found := member(m, name); found {
			return inner, true
		}
	}
	return btf.Member{}, false
}
