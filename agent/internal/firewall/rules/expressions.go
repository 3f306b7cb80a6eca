package rules

import (
	"fmt"
	"reflect"

	"golang.org/x/sys/unix"
)

// decompiler turns the expressions of one rule into statements. An expression that fills a register
// yields none: it becomes an operand of the statement that reads the register.
type decompiler struct {
	*scope
	rule      *Rule
	registers registers
}

func (s *scope) decodeRule(attrs attributes) *Rule {
	d := decompiler{scope: s, rule: &Rule{Handle: attrs.wide(unix.NFTA_RULE_HANDLE), Comment: comment(attrs.get(unix.NFTA_RULE_USERDATA))}}
	var unknown string
	for _, expression := range attrs.get(unix.NFTA_RULE_EXPRESSIONS).all() {
		name := expression.text(unix.NFTA_EXPR_NAME)
		if unknown != "" {
			d.emit(Undecidable{unknown})
		}
		unknown = ""
		if !d.expression(name, expression.get(unix.NFTA_EXPR_DATA)) {
			unknown = name
			clear(d.registers[:]) // It may have written to any.
		}
	}
	if unknown != "" { // The last word of a rule is more likely an action than a condition.
		d.emit(Handoff{unknown})
	}
	return d.rule
}

func (d *decompiler) emit(statements ...Statement) {
	d.rule.Statements = append(d.rule.Statements, statements...)
}

// expression reports whether it knew the expression.
func (d *decompiler) expression(name string, a attributes) bool {
	return d.operand(name, a) || d.condition(name, a) || d.action(name, a)
}

func (d *decompiler) operand(name string, a attributes) bool {
	switch name {
	case "payload":
		d.loadOrAssign(payloadOf(a), a, unix.NFTA_PAYLOAD_SREG)
	case "meta":
		d.loadOrAssign(Meta(a.number(unix.NFTA_META_KEY)), a, unix.NFTA_META_SREG)
	case "ct":
		d.loadOrAssign(d.conntrack(a), a, unix.NFTA_CT_SREG)
	case "exthdr":
		d.loadOrAssign(extension(a), a, unix.NFTA_EXTHDR_SREG)
	case "fib":
		d.registers.store(a.number(unix.NFTA_FIB_DREG), FIB{a.number(unix.NFTA_FIB_FLAGS), a.number(unix.NFTA_FIB_RESULT)})
	case "bitwise":
		mask := a.value(unix.NFTA_BITWISE_MASK)
		var result Operand = Masked{d.registers.load(a.number(unix.NFTA_BITWISE_SREG), len(mask)),
			mask, resized(a.value(unix.NFTA_BITWISE_XOR), len(mask))}
		if a.number(nftaBitwiseOp) != unix.NFT_BITWISE_BOOL {
			result = Opaque{Text: "bitwise"}
		}
		d.registers.store(a.number(unix.NFTA_BITWISE_DREG), result)
	case "byteorder":
		number := d.registers.load(a.number(unix.NFTA_BYTEORDER_SREG), a.size(unix.NFTA_BYTEORDER_LEN))
		var result Operand = Swapped{number}
		if _, opaque := number.(Opaque); opaque {
			result = number
		} else if number.Size() != a.size(unix.NFTA_BYTEORDER_SIZE) {
			result = Opaque{Text: "byteorder"}
		}
		d.registers.store(a.number(unix.NFTA_BYTEORDER_DREG), result)
	case "numgen":
		number := Opaque{Text: name}
		if a.number(unix.NFTA_NG_OFFSET) == 0 {
			number.Modulus = a.number(unix.NFTA_NG_MODULUS)
		}
		d.registers.store(a.number(unix.NFTA_NG_DREG), number)
	default:
		destination, ok := opaqueSources[name]
		if ok {
			d.registers.store(a.number(destination), Opaque{Text: name})
		}
		return ok
	}
	return true
}

func payloadOf(a attributes) Payload {
	return Payload{Header(a.number(unix.NFTA_PAYLOAD_BASE)), int(uint16(a.number(unix.NFTA_PAYLOAD_OFFSET))), a.size(unix.NFTA_PAYLOAD_LEN)}
}

// opaqueSources are the expressions that fetch what cannot be known here, with their NFTA_*_DREG.
var opaqueSources = map[string]uint16{"hash": 2, "rt": 1, "socket": 2, "osf": 1, "xfrm": 1, "tunnel": 2}

// loadOrAssign handles an expression that reads or writes, according to the register that it names.
func (d *decompiler) loadOrAssign(field Operand, a attributes, source uint16) {
	const destination = unix.NFTA_META_DREG // The same in all of them.
	if a.has(destination) {
		d.registers.store(a.number(destination), field)
	} else {
		d.emit(Assign{field, d.registers.load(a.number(source), field.Size())})
	}
}

func (d *decompiler) conntrack(a attributes) Operand {
	key := a.number(unix.NFTA_CT_KEY)
	if key == unix.NFT_CT_SRC || key == unix.NFT_CT_DST { // The older form, which leaves the IP version to the table.
		switch d.table.Family {
		case IPv4:
			key += unix.NFT_CT_SRC_IP - unix.NFT_CT_SRC
		case IPv6:
			key += unix.NFT_CT_SRC_IP6 - unix.NFT_CT_SRC
		default:
			return Opaque{Text: "ct address"}
		}
	}
	return Conntrack{key, a.number(unix.NFTA_CT_DIRECTION) != 0}
}

func extension(a attributes) Operand {
	const maxSegmentSize = 2
	kind, presence := uint8(a.number(unix.NFTA_EXTHDR_TYPE)), a.number(unix.NFTA_EXTHDR_FLAGS)&unix.NFT_EXTHDR_F_PRESENT != 0
	switch op := a.number(unix.NFTA_EXTHDR_OP); {
	case op == unix.NFT_EXTHDR_OP_IPV6:
		return Extension{kind, a.size(unix.NFTA_EXTHDR_LEN), presence}
	case op == unix.NFT_EXTHDR_OP_TCPOPT && kind == maxSegmentSize && !presence:
		return Opaque{Text: "tcp option maxseg size"}
	case op == unix.NFT_EXTHDR_OP_TCPOPT:
		return Opaque{Text: fmt.Sprint("tcp option ", kind)}
	default:
		return Opaque{Text: fmt.Sprint("option ", kind)}
	}
}

func (d *decompiler) condition(name string, a attributes) bool {
	switch name {
	case "cmp":
		value := a.value(unix.NFTA_CMP_DATA)
		d.compare(Compare{d.registers.load(a.number(unix.NFTA_CMP_SREG), len(value)), Relation(a.number(unix.NFTA_CMP_OP)), value})
	case "range":
		from := a.value(unix.NFTA_RANGE_FROM_DATA)
		to := resized(a.value(unix.NFTA_RANGE_TO_DATA), len(from))
		d.emit(Range{d.registers.load(a.number(unix.NFTA_RANGE_SREG), len(from)), from, to, a.number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ})
	case "lookup":
		return d.lookup(a)
	case "limit":
		d.emit(decodeLimit(a))
	case "dynset":
		d.emit(d.dynamicSet(a))
	case "objref":
		d.emit(d.object(a))
	case "quota":
		d.emit(Undecidable{"quota"})
	case "connlimit":
		d.emit(Undecidable{"ct count"})
	case "match":
		d.xt(a).addToRule()
	default:
		return false
	}
	return true
}

// compare joins the two comparisons that nft makes of a range.
func (d *decompiler) compare(c Compare) {
	if last := len(d.rule.Statements) - 1; last >= 0 && c.Relation == LessOrEqual {
		lower, ok := d.rule.Statements[last].(Compare)
		if ok && lower.Relation == GreaterOrEqual && len(lower.Value) == len(c.Value) && reflect.DeepEqual(lower.Operand, c.Operand) {
			d.rule.Statements[last] = Range{Operand: c.Operand, From: lower.Value, To: c.Value}
			return
		}
	}
	d.emit(c)
}

func (d *decompiler) lookup(a attributes) bool {
	set := d.set(a.text(unix.NFTA_LOOKUP_SET))
	if set == nil {
		return false
	}
	if set.Name == "" { // It is part of the rule's text.
		set.Fetch(nil)
	}
	key := d.registers.load(a.number(unix.NFTA_LOOKUP_SREG), set.KeySize)
	switch destination := a.number(unix.NFTA_LOOKUP_DREG); {
	case !a.has(unix.NFTA_LOOKUP_DREG):
		d.emit(Lookup{key, set.Set, a.number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0})
	case destination == unix.NFT_REG_VERDICT:
		d.emit(VerdictMap{key, set.Set})
	default:
		d.registers.store(destination, Mapped{key, set.Set})
	}
	return true
}
