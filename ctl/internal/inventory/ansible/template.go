package ansible

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// These end a template that refers to itself, or that doubles at every step.
const (
	mostSteps       = 2000
	longestRendered = 64 << 10
)

var (
	placeholder = regexp.MustCompile(`(?s)\{\{(.*?)\}\}`)
	token       = regexp.MustCompile(`'[^'\\]*'|"[^"\\]*"|\w+|[^\s\pZ]`)
	// connectionName matches the names that begin as facts do, and that only an inventory sets.
	connectionName = regexp.MustCompile(`^ansible_(ssh_)?(host|user|port|private_key_file)$`)
)

// evaluation renders the templates that only refer to the inventory: variables, groups and hostvars,
// with subscripts, "~" and a few filters. Whatever else it meets is opaque. It runs nothing.
type evaluation struct {
	inv   *inventory
	steps int
}

func (e *evaluation) evaluate(h *host, v variable) variable {
	unknown := variable{origin: v.origin, opaque: true}
	if e.steps++; e.steps > mostSteps || v.opaque {
		return unknown
	}
	if v.isTemplate() {
		rendered := e.render(h, v.text).from(v.origin)
		rendered.verbatim = true
		return rendered
	}
	result := variable{text: v.text, origin: v.origin}
	for _, item := range v.items {
		result.items = append(result.items, e.evaluate(h, item))
	}
	result.fields = v.fields.changed(func(field variable) variable { return e.evaluate(h, field) })
	return result
}

func (e *evaluation) render(h *host, template string) variable {
	if strings.Contains(template, "{%") || strings.Contains(template, "{#") || strings.Contains(placeholder.ReplaceAllString(template, ""), "{{") {
		return variable{opaque: true}
	}
	var text strings.Builder
	end := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(template, -1) {
		x := expression{evaluation: e, host: h, tokens: token.FindAllString(template[at[2]:at[3]], -1)}
		switch part := x.concatenation(); {
		case part.undefined, part.opaque, x.failed, len(x.tokens) > 0, text.Len() > longestRendered:
			return variable{opaque: true}
		case at[0] == 0 && at[1] == len(template): // It keeps its type.
			return part.variable
		case !part.isScalar():
			return variable{opaque: true}
		default:
			text.WriteString(template[end:at[0]] + part.text)
			end = at[1]
		}
	}
	return variable{text: text.String() + template[end:]}
}

// expression is what is still to be read between two pairs of braces.
type expression struct {
	*evaluation
	host   *host
	tokens []string
	failed bool // Its syntax is not one that is known here.
}

type operand struct {
	variable
	undefined bool
}

var (
	opaque    = operand{variable: variable{opaque: true}}
	undefined = operand{undefined: true}
)

func textual(text string) operand { return operand{variable: variable{text: text}} }

func (o operand) isScalar() bool {
	return !o.undefined && !o.opaque && o.items == nil && o.fields == nil
}

func (x *expression) next() string {
	if x.steps++; len(x.tokens) == 0 || x.steps > mostSteps {
		x.failed, x.tokens = true, nil
		return ""
	}
	first := x.tokens[0]
	x.tokens = x.tokens[1:]
	return first
}

func (x *expression) accept(text string) bool {
	return len(x.tokens) > 0 && x.tokens[0] == text && x.next() == text
}

func (x *expression) require(text string) { x.failed = !x.accept(text) || x.failed }

func (x *expression) concatenation() operand {
	left := x.filtered()
	for x.accept("~") {
		if right := x.filtered(); left.isScalar() && right.isScalar() && len(left.text) < longestRendered {
			left = textual(left.text + right.text)
		} else {
			left = opaque
		}
	}
	return left
}

func (x *expression) filtered() operand {
	o := x.primary()
	for key, found := x.subscript(); found; key, found = x.subscript() {
		o = o.at(key)
	}
	for x.accept("|") {
		o = o.filter(strings.ToLower(x.next()), x.arguments())
	}
	return o
}

func (x *expression) arguments() (arguments []operand) {
	if !x.accept("(") || x.accept(")") {
		return nil
	}
	for more := true; more; more = x.accept(",") {
		arguments = append(arguments, x.concatenation())
	}
	x.require(")")
	return arguments
}

func (x *expression) subscript() (key operand, found bool) {
	switch {
	case x.accept("."):
		return textual(x.next()), true
	case x.accept("["):
		key = x.concatenation()
		x.require("]")
		return key, true
	}
	return opaque, false
}

func (x *expression) primary() operand {
	word := x.next()
	name := strings.ToLower(word)
	switch {
	case word == "(":
		inner := x.concatenation()
		x.require(")")
		return inner
	case len(word) > 1 && strings.ContainsAny(word[:1], `'"`):
		return textual(word[1 : len(word)-1])
	case strings.Trim(word, "0123456789") == "", name == "true", name == "false":
		return textual(word)
	case name == "groups":
		return x.group()
	case name == "hostvars":
		return x.hostVariable()
	case name == "lookup":
		return environment(x.arguments())
	}
	return x.variable(x.host, name)
}

func (x *expression) group() operand {
	key, _ := x.subscript()
	g := x.inv.groups[strings.ToLower(key.text)]
	if !key.isScalar() || g == nil {
		return opaque
	}
	if g.hostNames == nil { // Each host may ask for the first of them.
		for _, h := range x.inv.hostsOf(g) {
			g.hostNames = append(g.hostNames, variable{text: h.name})
		}
	}
	return operand{variable: variable{items: g.hostNames}}
}

func (x *expression) hostVariable() operand {
	who, _ := x.subscript()
	name, _ := x.subscript()
	h := x.inv.hosts[strings.ToLower(who.text)]
	if h == nil || !name.isScalar() {
		return opaque
	}
	return x.variable(h, strings.ToLower(name.text))
}

func (x *expression) variable(h *host, name string) operand {
	switch v, found := h.lookup(name); {
	case name == "inventory_hostname":
		return textual(h.name)
	case name == "inventory_hostname_short":
		short, _, _ := strings.Cut(h.name, ".")
		return textual(short)
	case name == "inventory_dir" && x.inv.dir != "":
		dir, _ := filepath.Abs(x.inv.dir)
		return textual(dir)
	case found:
		return operand{variable: x.evaluate(h, v)}
	case connectionName.MatchString(name):
		return undefined
	case strings.HasPrefix(name, "ansible_"), x.inv.sealed: // A fact, or a vault may hold it.
		return opaque
	}
	return undefined
}

// environment gives only the two variables that logins are made of, since others may be secrets.
func environment(arguments []operand) operand {
	if len(arguments) != 2 || strings.TrimPrefix(arguments[0].text, "ansible.builtin.") != "env" || !slices.Contains([]string{"HOME", "USER"}, arguments[1].text) {
		return opaque
	}
	return textual(os.Getenv(arguments[1].text))
}

func (o operand) at(key operand) operand {
	switch i, err := strconv.Atoi(key.text); {
	case o.undefined:
		return o
	case o.opaque, !key.isScalar():
		return opaque
	case o.fields != nil:
		field, found := o.fields.get(strings.ToLower(key.text))
		return operand{field, !found}
	case err == nil && i >= 0 && i < len(o.items):
		return operand{variable: o.items[i]}
	}
	return opaque
}

func (o operand) filter(name string, arguments []operand) operand {
	switch {
	case (name == "default" || name == "d") && len(arguments) == 1:
		if o.undefined {
			return arguments[0]
		}
		return o
	case len(arguments) > 0:
		return opaque
	case name == "first":
		return o.at(textual("0"))
	case !o.isScalar():
		return opaque
	case name == "bool":
		return textual(strconv.FormatBool(isTrue(o.text)))
	case name == "lower":
		return textual(strings.ToLower(o.text))
	case name == "string", name == "trim", name == "int" && strings.Trim(o.text, "0123456789") == "":
		return o
	}
	return opaque
}
