package rules

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// entryLayout is where struct ipt_entry or struct ip6t_entry has its fields, after the addresses.
type entryLayout struct {
	devices, protocol, flags, inversions, targetOffset, nextOffset, size int
	gotoFlag                                                             uint8
}

var entryLayouts = map[Family]*entryLayout{
	IPv4: {devices: 16, protocol: 80, flags: 82, inversions: 83, targetOffset: 88, nextOffset: 90, size: 112, gotoFlag: 0x02},
	IPv6: {devices: 64, protocol: 128, flags: 131, inversions: 132, targetOffset: 140, nextOffset: 142, size: 168, gotoFlag: 0x04},
}

// entry is a rule, a chain's policy, or the head of a chain that a user has made.
type entry struct {
	end             int
	layout          *entryLayout
	header          xt
	matches, target []byte
}

// splitEntry returns the entry at an offset, if a whole one is there.
func splitEntry(dump *LegacyDump, layout *entryLayout, at int) (e entry, whole bool) {
	rest := dump.Entries[at:]
	if len(rest) < layout.size {
		return e, false
	}
	targetAt, size := int(binary.NativeEndian.Uint16(rest[layout.targetOffset:])), int(binary.NativeEndian.Uint16(rest[layout.nextOffset:]))
	if targetAt < layout.size || size < targetAt+extensionInfoAt || size > len(rest) {
		return e, false
	}
	return entry{at + size, layout, xt{version: dump.Version, info: rest}, rest[layout.size:targetAt], rest[targetAt:size]}, true
}

// isHead reports whether the entry names the chain that follows it, or ends the table.
func (e entry) isHead() bool { return bytes.HasPrefix(e.target[extensionNameAt:], []byte("ERROR\x00")) }

// Where struct xt_entry_match and struct xt_entry_target have their fields.
const (
	extensionNameAt     = 2
	extensionRevisionAt = 31
	extensionInfoAt     = 32
)

func extensionIn(version Family, data []byte) xt {
	return xt{name: cString(data[extensionNameAt:extensionRevisionAt]), revision: uint32(data[extensionRevisionAt]), version: version, info: data[extensionInfoAt:]}
}

func (e entry) rule(number uint64, chainAt func(offset int) *Chain, sets IPSets) *Rule {
	rule := &Rule{Handle: number, Statements: e.conditions()}
	for rest := e.matches; len(rest) > 0; {
		size := int(xt{info: rest}.u16(0))
		if size < extensionInfoAt || size > len(rest) {
			rule.Statements = append(rule.Statements, Undecidable{"malformed match"})
			break
		}
		match := extensionIn(e.header.version, rest[:size])
		match.rule, match.sets = rule, sets
		match.addToRule()
		rest = rest[size:]
	}
	if target := extensionIn(e.header.version, e.target); target.name != "" {
		rule.Statements = append(rule.Statements, target.target())
	} else if e.standardTarget() == legacyQueue {
		rule.Statements = append(rule.Statements, Handoff{"queue"})
	} else if verdict := e.verdict(chainAt); verdict.Code != Continue {
		rule.Statements = append(rule.Statements, verdict)
	}
	return rule
}

// The standard target has a verdict v as -v-1.
const legacyDrop, legacyAccept, legacyQueue = -1, -2, -4

// standardTarget returns a verdict, or the offset of the entry to go to.
func (e entry) standardTarget() int { return int(int32(xt{info: e.target}.u32(extensionInfoAt))) }

func (e entry) verdict(chainAt func(offset int) *Chain) Verdict {
	switch to := e.standardTarget(); {
	case to == legacyDrop:
		return Verdict{Code: Drop}
	case to == legacyAccept:
		return Verdict{Code: Accept}
	case to < 0:
		return Verdict{Code: Return}
	case to == e.end: // The rule has no target.
		return Verdict{Code: Continue}
	case e.header.u8(e.layout.flags)&e.layout.gotoFlag != 0:
		return Verdict{Goto, chainAt(to)}
	default:
		return Verdict{Jump, chainAt(to)}
	}
}

// conditions reads struct ipt_ip or struct ip6t_ip6.
func (e entry) conditions() (conditions []Statement) {
	const firstDevice, firstAddress, fragment, protocol = 0, 3, 5, 6 // Bits of the inversions.
	x, layout := e.header, e.layout
	inverted := func(bit int) bool { return x.u8(layout.inversions)&(1<<bit) != 0 }

	for i, device := range []Meta{unix.NFT_META_IIFNAME, unix.NFT_META_OIFNAME} {
		at := layout.devices + i*unix.IFNAMSIZ
		// The mask covers the final zero, unless the name ends in "+".
		length := len(bytes.TrimRight(x.bytes(at+2*unix.IFNAMSIZ, unix.IFNAMSIZ), "\x00"))
		if length > 0 || inverted(firstDevice+i) {
			conditions = append(conditions, equals(device, x.bytes(at, length), inverted(firstDevice+i)))
		}
	}
	source, destination := Addresses(x.version)
	for i, field := range []Payload{source, destination} {
		mask := x.address((2 + i) * field.Length)
		switch length := prefixLength(mask); {
		case length == 8*field.Length:
			conditions = append(conditions, equals(field, x.address(i*field.Length), inverted(firstAddress+i)))
		case length > 0 || inverted(firstAddress+i):
			conditions = append(conditions, equals(masked(field, mask), x.address(i*field.Length), inverted(firstAddress+i)))
		}
	}
	if number := x.u16(layout.protocol); number != 0 {
		conditions = append(conditions, equals(Meta(unix.NFT_META_L4PROTO), []byte{uint8(number)}, inverted(protocol)))
	}
	const wantsFragment = 0x01
	if x.version == IPv4 && x.u8(layout.flags)&wantsFragment != 0 {
		conditions = append(conditions, equals(masked(Payload{Network, 6, 2}, []byte{0x1f, 0xff}), []byte{0, 0}, !inverted(fragment)))
	}
	return conditions
}
