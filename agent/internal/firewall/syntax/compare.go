package syntax

import (
	"bytes"
	"fmt"
	"net"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

var relations = map[rules.Relation]string{
	rules.Equal: " ", rules.NotEqual: " != ", rules.Less: " < ", rules.LessOrEqual: " <= ", rules.Greater: " > ", rules.GreaterOrEqual: " >= ",
}

func equality(inverted bool) rules.Relation {
	if inverted {
		return rules.NotEqual
	}
	return rules.Equal
}

func (p *printer) compare(c rules.Compare) string {
	relation := relations[c.Relation]
	switch operand := c.Operand.(type) {
	case rules.Payload:
		if text, ok := p.resizedField(operand, c); ok {
			return text
		}
	case rules.Masked:
		if isZero(operand.Xor) && len(operand.Mask) == len(c.Value) {
			return p.maskedField(operand, c)
		}
	}
	field := p.field(c.Operand)
	return field.name + relation + field.write(c.Value)
}

// resizedField undoes two of nft's optimisations: it loads only the bytes of an address that a
// prefix covers, and it compares neighbouring fields at once.
func (p *printer) resizedField(load rules.Payload, c rules.Compare) (text string, ok bool) {
	for _, known := range p.layout(load.Header) {
		switch size := known.at.Length; {
		case known.at.Offset != load.Offset || load.Length != len(c.Value):
		case size > load.Length && known.isAddress:
			prefix := append(slices.Clone(c.Value), make([]byte, size-load.Length)...)
			return fmt.Sprintf("%s%s%s/%d", p.field(known.at).name, relations[c.Relation], known.write(prefix), 8*load.Length), true
		case size < load.Length && c.Relation == rules.Equal:
			rest := rules.Payload{Header: load.Header, Offset: load.Offset + size, Length: load.Length - size}
			return p.compare(rules.Compare{Operand: known.at, Value: c.Value[:size]}) + " " +
				p.compare(rules.Compare{Operand: rest, Value: c.Value[size:]}), true
		}
	}
	return "", false
}

func (p *printer) maskedField(m rules.Masked, c rules.Compare) string {
	field, relation := p.field(m.Operand), relations[c.Relation]
	length, isPrefix := prefixLength(m.Mask)
	switch {
	case isPrefix && length == 8*len(m.Mask):
		return field.name + relation + field.write(c.Value)
	case isPrefix && field.isAddress:
		return fmt.Sprintf("%s%s%s/%d", field.name, relation, field.write(c.Value), length)
	case field.isFlags && isZero(c.Value) && c.Relation == rules.NotEqual:
		return field.name + " " + field.write(m.Mask)
	case field.isFlags && isZero(c.Value) && c.Relation == rules.Equal:
		return field.name + " ! " + field.write(m.Mask)
	case field.isFlags:
		return field.name + relation + field.write(c.Value) + " / " + field.write(m.Mask)
	case c.Relation == rules.Equal:
		relation = " == "
	}
	return field.name + " & " + field.write(m.Mask) + relation + field.write(c.Value)
}

// span writes the values between two bounds as one value, a prefix or a range.
func (f format) span(from, to []byte) string {
	if bytes.Equal(from, to) {
		return f.write(from)
	}
	fixed, aligned := make([]byte, len(from)), true
	for i := range from {
		fixed[i] = ^(from[i] ^ to[i])
		aligned = aligned && from[i]&^fixed[i] == 0
	}
	length, isPrefix := prefixLength(fixed)
	switch {
	case isPrefix && aligned && f.isAddress:
		return fmt.Sprintf("%s/%d", f.write(from), length)
	case isPrefix && aligned && f.isName:
		return f.write(from[:length/8])
	default:
		return f.write(from) + "-" + f.write(to)
	}
}

// prefixLength counts a mask's leading ones, and reports whether it has no others.
func prefixLength(mask []byte) (length int, ok bool) {
	length, size := net.IPMask(mask).Size()
	return length, size != 0
}

func isZero(b []byte) bool { return len(bytes.Trim(b, "\x00")) == 0 }
