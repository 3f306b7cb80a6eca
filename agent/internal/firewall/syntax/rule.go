// Package syntax writes rules for people to read, much as "nft list" does. It leaves out counters
// and abbreviates, so what it writes cannot always be loaded again.
package syntax

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Rule returns a rule of a table of that family, harmless to print and of bounded length.
func Rule(family rules.Family, rule *rules.Rule) string {
	const longestRule, longestComment = 240, 120
	p := printer{version: family, versionAt: -1, protocolAt: -1}
	for _, statement := range rule.Statements {
		text := p.statement(statement)
		p.learn(statement)
		p.phrases = append(p.phrases, text)
	}
	text := shorten(strings.Join(slices.DeleteFunc(p.phrases, func(s string) bool { return s == "" }), " "), longestRule)
	if rule.Comment != "" {
		text += ` comment "` + shorten(secret.HideInText(rule.Comment), longestComment) + `"`
	}
	return text
}

// shorten cleans a text and cuts out its middle, since a rule's verdict comes last.
func shorten(text string, longest int) string {
	const gap = " ... "
	runes := []rune(words.Clean(text))
	if len(runes) <= longest {
		return string(runes)
	}
	half := (longest - len(gap)) / 2
	return string(runes[:half]) + gap + string(runes[len(runes)-half:])
}

// printer remembers the protocols that a rule has tested for, which give later offsets their names.
type printer struct {
	phrases  []string
	version  rules.Family
	protocol uint8
	// The phrases that hold those tests, or -1. "tcp dport" makes "meta l4proto tcp" needless.
	versionAt, protocolAt int
}

func (p *printer) learn(statement rules.Statement) {
	if version := rules.VersionRequiredBy(statement); version != 0 {
		p.version, p.versionAt = version, len(p.phrases)
	}
	c, ok := statement.(rules.Compare)
	if !ok || c.Relation != rules.Equal || len(c.Value) != 1 {
		return
	}
	if c.Operand == rules.Meta(unix.NFT_META_L4PROTO) || p.version == rules.IPv4 && c.Operand == ipProtocol {
		p.protocol, p.protocolAt = c.Value[0], len(p.phrases)
	}
}

func (p *printer) omit(phrase int) {
	if phrase >= 0 {
		p.phrases[phrase] = ""
	}
}

func (p *printer) statement(statement rules.Statement) string {
	switch s := statement.(type) {
	case rules.Compare:
		return p.compare(s)
	case rules.Range:
		if bytes.Equal(s.From, s.To) {
			return p.compare(rules.Compare{Operand: s.Operand, Relation: equality(s.Inverted), Value: s.From})
		}
		field := p.field(s.Operand)
		return field.name + relations[equality(s.Inverted)] + field.span(s.From, s.To)
	case rules.Lookup:
		return p.field(s.Key).name + relations[equality(s.Inverted)] + p.set(s.Key, s.Set, nil)
	case rules.AnyOf:
		return p.anyOf(s)
	case rules.Assign:
		target := p.field(s.Target)
		return target.name + " set " + p.value(s.Value, target.format)
	case rules.Verdict:
		return verdict(s)
	case rules.VerdictMap:
		return p.field(s.Key).name + " vmap " + p.set(s.Key, s.Map, func(e rules.Element) string { return verdict(e.Verdict) })
	case rules.Reject:
		if s.With == "" {
			return "reject"
		}
		return "reject with " + s.With
	case rules.NAT:
		return p.nat(s)
	case rules.NoTrack:
		return "notrack"
	case *rules.SourceCount:
		return p.statement(s.Statement)
	case rules.Undecidable:
		return s.Text
	case rules.Limit:
		return s.Text
	case rules.Remark:
		return s.Text
	case rules.Handoff:
		return s.Text
	default:
		return ""
	}
}

func (p *printer) anyOf(s rules.AnyOf) string {
	var conditions []string
	for _, condition := range s.Conditions {
		conditions = append(conditions, p.statement(condition))
	}
	text := "(" + strings.Join(conditions, " or ") + ")"
	if s.Inverted {
		return "not " + text
	}
	return text
}

var verdicts = map[rules.VerdictCode]string{
	rules.Accept: "accept", rules.Drop: "drop", rules.Continue: "continue", rules.Break: "break",
	rules.Jump: "jump", rules.Goto: "goto", rules.Return: "return",
}

func verdict(v rules.Verdict) string {
	if v.Chain != nil {
		return verdicts[v.Code] + " " + v.Chain.Name
	}
	return verdicts[v.Code]
}

func (p *printer) nat(s rules.NAT) string {
	var to string
	if s.Address != nil {
		to = p.value(s.Address, endpoint)
	}
	if s.Port != nil {
		if constant, ok := s.Address.(rules.Constant); ok && len(constant) > 4 {
			to = "[" + to + "]"
		}
		if _, sameMap := s.Port.(rules.Opaque); !sameMap {
			to += ":" + p.value(s.Port, decimal)
		}
	}
	if to == "" {
		return string(s.Kind)
	}
	return string(s.Kind) + " to " + to
}

// value writes an operand that is assigned to something of that format.
func (p *printer) value(operand rules.Operand, f format) string {
	switch o := operand.(type) {
	case rules.Constant:
		return f.write(o)
	case rules.Mapped:
		return p.field(o.Key).name + " map " + p.set(o.Key, o.Map, func(e rules.Element) string { return f.write(e.Value) })
	default:
		return p.field(operand).name
	}
}

// set writes a set's name, or its first elements. For a map, value writes what an element holds.
func (p *printer) set(key rules.Operand, set *rules.Set, value func(rules.Element) string) string {
	const longest = 8
	if set.Name != "" {
		return "@" + set.Name
	}
	var items []string
	add := func(item string, element rules.Element) {
		if value != nil {
			item += " : " + value(element)
		}
		items = append(items, item)
	}
	for _, element := range set.Elements[:min(longest, len(set.Elements))] {
		add(strings.Join(p.spans(key, set, element), " . "), element)
	}
	if more := len(set.Elements) - longest; more > 0 {
		items = append(items, "... "+words.Count(more, "more element"))
	}
	if set.CatchAll != nil {
		add("*", *set.CatchAll)
	}
	if _, concatenated := key.(rules.Concat); len(items) == 1 && value == nil && !concatenated {
		return items[0]
	}
	return "{ " + strings.Join(items, ", ") + " }"
}
