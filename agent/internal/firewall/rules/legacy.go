package rules

import (
	"bytes"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

var errMalformed = errors.New("its entries are malformed")

// BuiltInChains has the name that iptables gives to each hook's chain.
var BuiltInChains = []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}

// legacyPriorities is where each table runs. That of nat only orders it among other nat chains.
var legacyPriorities = map[string]int32{"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}

// entryLayout is where struct ipt_entry or struct ip6t_entry has its fields, after the addresses.
type entryLayout struct {
	devices, protocol, flags, inversions, targetOffset, nextOffset, size int
	gotoFlag                                                             uint8
}

var entryLayouts = map[Family]entryLayout{
	IPv4: {devices: 16, protocol: 80, flags: 82, inversions: 83, targetOffset: 88, nextOffset: 90, size: 112, gotoFlag: 0x02},
	IPv6: {devices: 64, protocol: 128, flags: 131, inversions: 132, targetOffset: 140, nextOffset: 142, size: 168, gotoFlag: 0x04},
}

// entry is a rule, a chain's policy, or the head of a chain that a user has made.
type entry struct {
	at, end int
	layout  entryLayout
	header  xt
	matches []xt
	target  xt
}

// DecodeLegacy turns a dump into a table. A rule's handle is its number in its chain.
func DecodeLegacy(dump LegacyDump, sets IPSets) (*Table, error) {
	entries, err := splitEntries(dump)
	if err != nil {
		return nil, err
	}
	table := &Table{Family: dump.Version, Name: dump.Name, Legacy: true}
	starts, members := map[int]*Chain{}, map[*Chain][]entry{}
	for hook, at := range dump.Starts {
		starts[at] = &Chain{Table: table, Name: BuiltInChains[hook], Base: &Base{Hook: hook, Priority: legacyPriorities[dump.Name], NAT: dump.Name == "nat"}}
	}
	var chain *Chain
	for _, e := range entries {
		if start := starts[e.at]; start != nil {
			chain, table.Chains = start, append(table.Chains, start)
		}
		if e.target.name == "ERROR" { // It names the chain that follows it, or ends the table.
			starts[e.end] = &Chain{Table: table, Name: cString(e.target.info)}
		} else {
			members[chain] = append(members[chain], e)
		}
	}
	for _, chain := range table.Chains {
		own := members[chain]
		if len(own) == 0 {
			return nil, errMalformed
		}
		last := len(own) - 1 // The policy, or a return.
		for i, e := range own[:last] {
			chain.Rules = append(chain.Rules, e.rule(uint64(i+1), starts, sets))
		}
		if chain.Base != nil {
			chain.Base.DropsByDefault = own[last].verdict(starts) == Verdict{Code: Drop}
		}
	}
	return table, nil
}

func splitEntries(dump LegacyDump) (entries []entry, err error) {
	layout := entryLayouts[dump.Version]
	for at := 0; at < len(dump.Entries); {
		rest := xt{version: dump.Version, info: dump.Entries[at:]}
		targetAt, size := int(rest.u16(layout.targetOffset)), int(rest.u16(layout.nextOffset))
		if targetAt < layout.size || size <= targetAt || size > len(rest.info) {
			return nil, errMalformed
		}
		matches, matchesFit := splitExtensions(dump.Version, rest.info[layout.size:targetAt])
		targets, targetsFit := splitExtensions(dump.Version, rest.info[targetAt:size])
		if !matchesFit || !targetsFit || len(targets) != 1 {
			return nil, errMalformed
		}
		entries = append(entries, entry{at, at + size, layout, rest, matches, targets[0]})
		at += size
	}
	return entries, nil
}

// splitExtensions reads a run of struct xt_entry_match, or a struct xt_entry_target.
func splitExtensions(version Family, data []byte) (extensions []xt, fit bool) {
	const nameAt, revisionAt, infoAt = 2, 31, 32
	for len(data) >= infoAt {
		size := int(binary.NativeEndian.Uint16(data))
		if size < infoAt || size > len(data) {
			return nil, false
		}
		extensions = append(extensions, xt{name: cString(data[nameAt:revisionAt]), revision: uint32(data[revisionAt]), version: version, info: data[infoAt:size]})
		data = data[size:]
	}
	return extensions, len(data) == 0
}

func (e entry) rule(number uint64, chains map[int]*Chain, sets IPSets) *Rule {
	rule := &Rule{Handle: number, Statements: e.conditions()}
	for _, match := range e.matches {
		match.rule, match.sets = rule, sets
		match.addToRule()
	}
	if e.target.name != "" {
		rule.Statements = append(rule.Statements, e.target.target())
	} else if verdict := e.verdict(chains); verdict.Code != Continue {
		rule.Statements = append(rule.Statements, verdict)
	}
	return rule
}

// verdict reads the standard target: the offset of the entry to go to, or a verdict v as -v-1.
func (e entry) verdict(chains map[int]*Chain) Verdict {
	const drop, accept = -1, -2
	switch to := int(int32(e.target.u32(0))); {
	case to == drop:
		return Verdict{Code: Drop}
	case to == accept:
		return Verdict{Code: Accept}
	case to < 0:
		return Verdict{Code: Return}
	case to == e.end: // The rule has no target.
		return Verdict{Code: Continue}
	case e.header.u8(e.layout.flags)&e.layout.gotoFlag != 0:
		return Verdict{Goto, chains[to]}
	default:
		return Verdict{Jump, chains[to]}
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
		if len(bytes.Trim(mask, "\x00")) > 0 || inverted(firstAddress+i) {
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
