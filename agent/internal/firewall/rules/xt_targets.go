package rules

import (
	"math"
	"slices"
)

// bystanders are the targets that neither decide a packet's fate nor change anything about it
// that is otherwise known.
var bystanders = []string{
	"AUDIT", "CHECKSUM", "CLASSIFY", "CONNSECMARK", "DSCP", "ECN", "HL", "IDLETIMER", "LED", "NFLOG", "RATEEST",
	"SECMARK", "SET", "TCPMSS", "TCPOPTSTRIP", "TEE", "TOS", "TRACE", "TTL",
}

func (x xt) target() Statement {
	const noTrack = 0x03 // XT_CT_NOTRACK and its alias.
	switch text := `xt target "` + x.name + `"`; {
	case x.name == "REJECT":
		return x.reject()
	case x.name == "LOG":
		return logging(cString(x.bytes(2, 30)))
	case x.name == "MARK" && x.revision == 2:
		return Assign{Mark, changed(Mark, x.u32(4), x.u32(0))}
	case x.name == "HMARK":
		return Assign{Mark, Opaque{Text: text, Length: Mark.Size()}}
	case x.name == "CONNMARK" && (x.revision == 1 || x.revision == 2):
		return x.connectionMark(text)
	case x.name == "NOTRACK", x.name == "CT" && x.u16(0)&noTrack != 0:
		return NoTrack{}
	case x.name == "DNAT":
		return x.nat(DNAT)
	case x.name == "REDIRECT":
		return x.nat(Redirect)
	case x.name == "SNAT":
		return x.nat(SNAT)
	case x.name == "MASQUERADE":
		return NAT{Kind: Masquerade}
	case x.name == "TPROXY":
		return NAT{Kind: TProxy}
	case x.name == "CT", slices.Contains(bystanders, x.name):
		return Remark{text}
	default:
		return Handoff{text}
	}
}

// reject reads enum ipt_reject_with or enum ip6t_reject_with.
func (x xt) reject() Reject {
	const reset = math.MaxUint32
	codes := []uint32{0, 1, 2, 3, 3, 9, 10, reset, 13}
	if x.version == IPv6 {
		codes = []uint32{0, 1, 2, 3, 4, 4, reset, 5, 6}
	}
	switch with := x.u32(0); {
	case with >= uint32(len(codes)):
		return Reject{}
	case codes[with] == reset:
		return rejectWithReset
	default:
		return rejectWithICMP(x.version, codes[with])
	}
}

// changed returns a mark with some bits cleared, and then some flipped.
func changed(mark Operand, cleared, flipped uint32) Operand {
	if cleared == math.MaxUint32 {
		return Constant(hostOrder(flipped))
	}
	return Masked{mark, hostOrder(^cleared), hostOrder(flipped)}
}

// connectionMark reads struct xt_connmark_tginfo1 and 2.
func (x xt) connectionMark(text string) Assign {
	const set, save = 0, 1
	value, connectionMask, packetMask, mode, shift := x.u32(0), x.u32(4), x.u32(8), x.u8(12), uint8(0)
	if x.revision == 2 {
		shift, mode = x.u8(13), x.u8(14)
	}
	var assign Assign
	switch mode {
	case set:
		assign = Assign{ConnectionMark, changed(ConnectionMark, connectionMask, value)}
	case save:
		assign = copyMark(ConnectionMark, connectionMask, Mark, packetMask)
	default:
		assign = copyMark(Mark, packetMask, ConnectionMark, connectionMask)
	}
	if shift != 0 {
		assign.Value = Opaque{Text: text, Length: Mark.Size()}
	}
	return assign
}

func copyMark(to Operand, cleared uint32, from Operand, copied uint32) Assign {
	if cleared == math.MaxUint32 {
		return Assign{to, masked(from, hostOrder(copied))}
	}
	return Assign{to, Xor{changed(to, cleared, 0), masked(from, hostOrder(copied))}}
}

// nat reads struct nf_nat_range, or the older struct nf_nat_ipv4_multi_range_compat.
func (x xt) nat(kind Translation) NAT {
	const hasAddress, hasPort = 0x01, 0x02
	flagsAt, addressAt, portAt := 0, 4, 36
	if x.version == IPv4 && x.revision == 0 {
		flagsAt, addressAt, portAt = 4, 8, 16
	}
	nat := NAT{Kind: kind}
	if x.u32(flagsAt)&hasAddress != 0 {
		nat.Address = Constant(x.address(addressAt))
	}
	if x.u32(flagsAt)&hasPort != 0 {
		nat.Port = Constant(x.bytes(portAt, 2))
	}
	return nat
}
