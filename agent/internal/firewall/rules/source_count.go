package rules

import (
	"math/bits"
	"time"

	"golang.org/x/sys/unix"
)

// SourceCount is a statement that adds to, or tests, a count which the kernel keeps for each source
// address. The embedded statement is what it comes to while the count is not known.
type SourceCount struct {
	Statement
	Counter      Counter
	PrefixLength int  // How many leading bits of an address make one source. It may exceed an IPv4 address.
	PerPort      bool // Each destination port has counts of its own.
	Adds         bool
	Threshold    *Threshold // Nil if it only adds.
}

// Counter is where the counts are kept. Statements with equal ones share their counts.
type Counter struct {
	Kind  CounterKind
	Name  string
	Table *Table // For a DynamicSet, whose name holds only there.
	Rule  *Rule  // For a ConnLimit, which has no name.
}

// CounterKind is the part of the kernel that keeps a count.
type CounterKind int

// The kinds. All but DynamicSet are matches of iptables.
const (
	Recent CounterKind = iota + 1
	HashLimit
	ConnLimit
	DynamicSet
)

// Threshold is the count at which a statement's answer changes.
type Threshold struct {
	// Count is how many earlier packets put the next one over the threshold. Zero if that is not known.
	Count uint32
	// Window is how long a packet counts. Zero if it does until its connection ends or a rule removes it.
	Window time.Duration
	Over   bool // The statement matches over the threshold, and not under it.
}

// tokenBucket returns the window in which a burst is earned back. A source that sends no more than
// the burst in any such window never empties the bucket.
func tokenBucket(burst uint64, interval time.Duration, over bool) *Threshold {
	return &Threshold{Count: uint32(burst), Window: time.Duration(burst) * interval, Over: over}
}

func prefixLength(mask []byte) (length int) {
	for _, b := range mask {
		length += bits.OnesCount8(b)
	}
	return length
}

// orPlain returns the embedded statement alone if all sources share one count.
func (c *SourceCount) orPlain() Statement {
	if c.PrefixLength == 0 {
		return c.Statement
	}
	return c
}

// countedInSet adds to a statement what it counts in a dynamic set, if that is keyed by source.
func (d *decompiler) countedInSet(plain Statement, a attributes, inner []attributes) Statement {
	const deletes = 2 // NFT_DYNSET_OP_DELETE
	name := a.text(unix.NFTA_DYNSET_SET_NAME)
	set := d.set(name)
	if set == nil || a.number(unix.NFTA_DYNSET_OP) == deletes || a.number(unix.NFTA_DYNSET_FLAGS)&unix.NFT_DYNSET_F_INV != 0 {
		return plain
	}
	count := &SourceCount{Statement: plain, Counter: Counter{Kind: DynamicSet, Name: name, Table: d.table}, Adds: true}
	for part := range Parts(d.registers.load(a.number(unix.NFTA_DYNSET_SREG_KEY), set.KeySize), set.KeySize) {
		switch field := part.Operand; {
		case is(field, SourcePort), is(field, Conntrack{Key: unix.NFT_CT_PROTO_SRC}):
			return plain // Each connection has a count of its own.
		case is(field, DestinationPort), is(field, Conntrack{Key: unix.NFT_CT_PROTO_DST}):
			count.PerPort = true
		default:
			count.PrefixLength = max(count.PrefixLength, sourceBits(field))
		}
	}
	if len(inner) > 0 {
		if count.Threshold = thresholdOf(inner[0]); count.Threshold == nil {
			return plain
		}
		if len(inner) > 1 {
			count.Threshold.Count = 0
		}
	}
	return count.orPlain()
}

// is compares operands, of which some kinds would make == panic.
func is[T comparable](operand Operand, want T) bool {
	got, ok := operand.(T)
	return ok && got == want
}

// sourceBits returns how much of the source address an operand holds.
func sourceBits(operand Operand) int {
	if masked, ok := operand.(Masked); ok {
		return min(sourceBits(masked.Operand), prefixLength(masked.Mask))
	}
	source4, _ := Addresses(IPv4)
	source6, _ := Addresses(IPv6)
	if is(operand, source4) || is(operand, source6) ||
		is(operand, Conntrack{Key: unix.NFT_CT_SRC_IP}) || is(operand, Conntrack{Key: unix.NFT_CT_SRC_IP6}) {
		return 8 * operand.Size()
	}
	return 0
}

// thresholdOf reads an expression of a set's elements. It is nil unless that counts packets or connections.
func thresholdOf(expression attributes) *Threshold {
	a := expression.get(unix.NFTA_EXPR_DATA)
	switch name := expression.text(unix.NFTA_EXPR_NAME); {
	case name == "connlimit":
		return &Threshold{Count: a.number(nftaConnlimitCount), Over: a.number(nftaConnlimitFlags)&nftConnlimitInverted != 0}
	case name == "limit" && a.number(unix.NFTA_LIMIT_TYPE) == unix.NFT_LIMIT_PKTS:
		interval := a.wide(unix.NFTA_LIMIT_UNIT) * uint64(time.Second) / max(1, a.wide(unix.NFTA_LIMIT_RATE))
		return tokenBucket(a.wide(unix.NFTA_LIMIT_BURST), time.Duration(interval), decodeLimit(a).Over)
	default:
		return nil
	}
}
