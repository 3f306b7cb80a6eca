package firewall

import (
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

func (w *walk) meta(key rules.Meta, s state) bits {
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

// deviceIndex returns the index of the input or the output interface. A packet has only one of them.
func (w *walk) deviceIndex(side Direction) bits {
	switch {
	case side != w.packet.Direction:
		return hostOrder(0, 0)
	case w.stage.device.Index == 0:
		return unknown(4)
	default:
		return hostOrder(uint32(w.stage.device.Index), 0)
	}
}

func (w *walk) deviceName(side Direction) bits {
	switch {
	case side != w.packet.Direction:
		return exactly().resized(unix.IFNAMSIZ)
	case w.stage.device.Name == "":
		return unknown(unix.IFNAMSIZ)
	default:
		return exactly([]byte(w.stage.device.Name)...).resized(unix.IFNAMSIZ)
	}
}
