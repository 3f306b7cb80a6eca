package drops

import (
	"errors"
	"fmt"
	"strings"
)

// layout is where this kernel keeps what the program reads, and how it numbers its reasons.
type layout struct {
	skbDevice, skbRoute, skbHead, skbTail, skbNetworkHeader int32
	routeDevice                                             int32
	deviceIndex, deviceNamespace, deviceXDP                 int32
	namespaceInode                                          int32

	reasons map[uint32]string
}

var errNoReasons = errors.New("its kernel gives no reasons, which came with Linux 5.17")

func readLayout(btf []byte) (l layout, err error) {
	types, err := parseTypes(btf)
	if err != nil {
		return l, err
	}
	if l.reasons = types.enumerators("skb_drop_reason"); l.reasons == nil {
		return l, errNoReasons
	}
	for number, name := range l.reasons {
		l.reasons[number] = strings.TrimPrefix(name, "SKB_DROP_REASON_")
	}

	for _, field := range []struct {
		offset *int32
		size   uint32
		path   string
	}{
		{&l.skbDevice, 8, "sk_buff.dev"},
		{&l.skbRoute, 8, "sk_buff._skb_refdst"},
		{&l.skbHead, 8, "sk_buff.head"},
		{&l.skbTail, 4, "sk_buff.tail"},
		{&l.skbNetworkHeader, 2, "sk_buff.network_header"},
		{&l.routeDevice, 8, "dst_entry.dev"},
		{&l.deviceIndex, 4, "net_device.ifindex"},
		{&l.deviceNamespace, 8, "net_device.nd_net.net"},
		{&l.deviceXDP, 8, "net_device.xdp_prog"},
		{&l.namespaceInode, 4, "net.ns.inum"},
	} {
		var size uint32
		if *field.offset, size = types.field(field.path); size != field.size {
			return l, fmt.Errorf("its kernel has no %s of %d bytes", field.path, field.size)
		}
	}
	return l, nil
}
