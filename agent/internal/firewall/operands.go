package firewall

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// load returns what is known of an operand's value, and whether it has one for this packet.
func (w *walk) load(operand rules.Operand, s state) (value bits, exists truth) {
	switch o := operand.(type) {
	case rules.Constant:
		return exactly(o...), yes
	case rules.Payload:
		return w.payload(o, s)
	case rules.Meta:
		if o == unix.NFT_META_L4PROTO && w.packet.isARP() {
			return unknown(o.Size()), no
		}
		return w.meta(o, s), yes
	case rules.Conntrack:
		return w.conntrack(o, s)
	case rules.FIB:
		return w.fib(o), yes
	case rules.Extension: // A probe has no extension headers.
		if o.Presence {
			return exactly(0), yes
		}
		return unknown(o.Length), no
	case rules.Masked:
		value, exists = w.load(o.Operand, s)
		return value.and(o.Mask).xor(exactly(o.Xor...)), exists
	case rules.Xor:
		left, leftExists := w.load(o.Left, s)
		right, rightExists := w.load(o.Right, s)
		return left.xor(right), min(leftExists, rightExists)
	case rules.Swapped:
		value, exists = w.load(o.Operand, s)
		return value.resized(o.Size()).swapped(), exists
	case rules.Concat:
		value, exists = unknown(o.Size()), yes
		for part := range rules.Parts(o, o.Size()) {
			field, fieldExists := w.load(part.Operand, s)
			value.put(part.Start, field.resized(part.End-part.Start))
			exists = min(exists, fieldExists)
		}
		return value, exists
	case rules.Mapped:
		elements, found := w.find(o.Key, o.Map, s)
		if len(elements) != 1 {
			return unknown(o.Size()), found
		}
		return exactly(elements[0].Value...), found
	default:
		return unknown(operand.Size()), maybe
	}
}

func (w *walk) payload(field rules.Payload, s state) (bits, truth) {
	var header bits
	var rewritten uint64
	switch field.Header {
	case rules.Network:
		header, rewritten = w.network, s.networkRewritten
	case rules.Transport:
		header, rewritten = w.transport, s.transportRewritten
	case rules.Link:
		header = w.linkHeader()
	default:
	}
	value := unknown(field.Length)
	if field.Offset+field.Length > header.size() {
		return value, maybe
	}
	for i := range field.Length {
		if at := field.Offset + i; rewritten&(1<<at) == 0 {
			value.put(i, header.slice(at, at+1))
		}
	}
	return value, yes
}

// linkHeader is known only of ARP and neighbour discovery, which need Ethernet, and only above any VLAN.
func (w *walk) linkHeader() bits {
	const typeAt, size = 12, 14
	devices := w.packet.Devices
	if w.packet.resolution == 0 || !w.stage.isOnDevice() || w.stage.device != devices[len(devices)-1] {
		return unknown(0)
	}
	header := unknown(size)
	header.put(typeAt, networkOrder(w.packet.etherType()))
	return header
}

// ofResolution returns what is otherwise about ARP and neighbour discovery than about a probe.
func (p Packet) ofResolution(key rules.Meta) (value bits, differs bool) {
	asks := p.resolution == resolutionRequest
	switch {
	case p.resolution == 0:
		return value, false
	case key == unix.NFT_META_IIFTYPE, key == unix.NFT_META_OIFTYPE && p.Direction == Outbound: // The first is the current device's, either way.
		return exactly(binary.NativeEndian.AppendUint16(nil, unix.ARPHRD_ETHER)...), true
	case key == unix.NFT_META_NFPROTO && p.isARP():
		return exactly(byte(rules.ARP)), true
	case key != unix.NFT_META_PKTTYPE || !asks:
		return value, false
	case p.Direction == Outbound:
		return unknown(1), true
	case p.isARP():
		return exactly(unix.PACKET_BROADCAST), true
	default:
		return exactly(unix.PACKET_MULTICAST), true
	}
}

func (w *walk) meta(key rules.Meta, s state) bits {
	if value, differs := w.packet.ofResolution(key); differs {
		return value
	}
	switch key {
	case unix.NFT_META_MARK:
		return s.mark.bits()
	case unix.NFT_META_NFPROTO:
		return exactly(byte(w.packet.version()))
	case unix.NFT_META_PROTOCOL:
		return networkOrder(w.packet.etherType())
	case unix.NFT_META_L4PROTO:
		return exactly(w.packet.ipProtocol())
	case unix.NFT_META_PKTTYPE:
		return exactly(unix.PACKET_HOST)
	case unix.NFT_META_LEN:
		return w.length()
	case unix.NFT_META_IIF:
		return w.deviceIndex(Inbound)
	case unix.NFT_META_OIF:
		return w.deviceIndex(Outbound)
	case unix.NFT_META_IIFNAME:
		return w.deviceName(Inbound)
	case unix.NFT_META_OIFNAME:
		return w.deviceName(Outbound)
	default:
		return unknown(key.Size())
	}
}

// length is that of the kernel's buffer, which on egress has a link-layer header, and on ingress
// still has the padding of a short Ethernet frame.
func (w *walk) length() bits {
	const shortestUnpadded = 46
	hook, length := w.stage.Base.Hook, w.packet.Length
	if length <= 0 || hook == rules.Egress || hook == rules.Ingress && length < shortestUnpadded {
		return unknown(4)
	}
	return hostOrder(uint32(length), 0)
}

// deviceIndex returns the index of the input or the output interface. Only a forwarded packet has both.
func (w *walk) deviceIndex(side Direction) bits {
	switch device, has := w.deviceAt(side); {
	case !has:
		return hostOrder(0, 0)
	case device.Index == 0:
		return unknown(4)
	default:
		return hostOrder(uint32(device.Index), 0)
	}
}

func (w *walk) deviceName(side Direction) bits {
	switch device, has := w.deviceAt(side); {
	case !has:
		return exactly().resized(unix.IFNAMSIZ)
	case device.Name == "":
		return unknown(unix.IFNAMSIZ)
	default:
		return exactly([]byte(device.Name)...).resized(unix.IFNAMSIZ)
	}
}
