package rules

import "golang.org/x/sys/unix"

// Statement is one step of a rule: a condition or an action.
type Statement interface{ statement() }

// Relation is how Compare compares.
type Relation uint32

// The relations. All compare bytes in order, so a number must be in network byte order.
const (
	Equal          Relation = unix.NFT_CMP_EQ
	NotEqual       Relation = unix.NFT_CMP_NEQ
	Less           Relation = unix.NFT_CMP_LT
	LessOrEqual    Relation = unix.NFT_CMP_LTE
	Greater        Relation = unix.NFT_CMP_GT
	GreaterOrEqual Relation = unix.NFT_CMP_GTE
)

// Compare compares the start of an operand with a value, which may be shorter.
type Compare struct {
	Operand  Operand
	Relation Relation
	Value    []byte
}

// Range matches an operand between two inclusive bounds of the same size.
type Range struct {
	Operand  Operand
	From, To []byte
	Inverted bool
}

// Lookup matches the members of a set.
type Lookup struct {
	Key      Operand
	Set      *Set
	Inverted bool
}

// AnyOf matches if one of its conditions does. Only iptables can say this within one rule.
type AnyOf struct {
	Conditions []Statement
	Inverted   bool
}

// Undecidable is a condition on something that neither the packet nor the ruleset shows.
type Undecidable struct{ Text string }

// Limit matches while traffic is within a rate, or with Over, while it is not.
type Limit struct {
	Over bool
	Text string
}

// Remark is an action that has no bearing on the packet's fate, such as logging.
type Remark struct{ Text string }

// Assign writes to a mark, a header or other data of the packet.
type Assign struct{ Target, Value Operand }

// NoTrack exempts the packet from connection tracking.
type NoTrack struct{}

// VerdictCode is the kind of a Verdict.
type VerdictCode int32

// The verdicts.
const (
	Drop     VerdictCode = 0
	Accept   VerdictCode = 1
	Continue VerdictCode = unix.NFT_CONTINUE
	Break    VerdictCode = unix.NFT_BREAK
	Jump     VerdictCode = unix.NFT_JUMP
	Goto     VerdictCode = unix.NFT_GOTO
	Return   VerdictCode = unix.NFT_RETURN
)

// Verdict says where the packet goes next.
type Verdict struct {
	Code  VerdictCode
	Chain *Chain // For Jump and Goto.
}

// VerdictMap picks a verdict by a key.
type VerdictMap struct {
	Key Operand
	Map *Set
}

// Reject drops the packet and tells its sender.
type Reject struct{ With string }

// Translation is a kind of NAT, as nft writes it.
type Translation string

// The translations.
const (
	SNAT       Translation = "snat"
	Masquerade Translation = "masquerade"
	DNAT       Translation = "dnat"
	Redirect   Translation = "redirect"
	TProxy     Translation = "tproxy"
)

// NAT gives the packet another source or destination.
type NAT struct {
	Kind          Translation
	Family        Family  // Packets of the other IP version are left alone. Inet or zero for both.
	Address, Port Operand // Nil for what stays, or is left to the kernel.
}

// Handoff leaves the packet's fate to something unreadable, such as a program behind a queue.
type Handoff struct{ Text string }

// Subject returns the field that a statement tests, without any mask, or nil.
func Subject(statement Statement) Operand {
	var subject Operand
	switch s := statement.(type) {
	case Compare:
		subject = s.Operand
	case Range:
		subject = s.Operand
	case Lookup:
		subject = s.Key
	case VerdictMap:
		subject = s.Key
	}
	if masked, ok := subject.(Masked); ok {
		return masked.Operand
	}
	return subject
}

func (Compare) statement()     {}
func (Range) statement()       {}
func (Lookup) statement()      {}
func (AnyOf) statement()       {}
func (Undecidable) statement() {}
func (Limit) statement()       {}
func (Remark) statement()      {}
func (Assign) statement()      {}
func (NoTrack) statement()     {}
func (Verdict) statement()     {}
func (VerdictMap) statement()  {}
func (Reject) statement()      {}
func (NAT) statement()         {}
func (Handoff) statement()     {}
