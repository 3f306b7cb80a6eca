package terraform

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// value is one scalar of an output, and its place there.
type value struct {
	yamlfile.Value
	label
	text, output string
	// item tells apart the machines of one output: a position in a list, or a key of a map.
	item string
	// name is the key, if that is the item.
	name string
	// inObject means that the value is a field of a machine, not a machine of its own.
	inObject bool
}

// eachScalar visits all that a value holds.
func (v value) eachScalar(visit func(value)) {
	switch {
	case v.IsList():
		for i, item := range v.Items() {
			next := v
			if next.Value = item; v.name == "" && !v.inObject {
				next.item += "#" + strconv.Itoa(i)
			}
			next.eachScalar(visit)
		}
	case v.IsMapping():
		describesMachine := v.inObject || isObject(v.Value)
		for _, field := range v.Fields() {
			v.enter(field, describesMachine).eachScalar(visit)
		}
	case v.item == "" && !v.inObject && len(joined(v.Text())) > 1:
		for i, part := range joined(v.Text()) {
			v.text, v.item = strings.TrimSpace(part), "#"+strconv.Itoa(i)
			visit(v)
		}
	default:
		v.text = v.Text()
		visit(v)
	}
}

var separator = regexp.MustCompile(`,\s*|[;\n]`)

// joined returns the items of a list that join() has made a text of.
func joined(text string) []string {
	isWord := func(word string) bool {
		_, isAddress := listing.ParseAddress(word)
		return !isAddress
	}
	if fields := strings.Fields(text); !slices.ContainsFunc(fields, isWord) {
		return fields
	}
	return separator.Split(text, -1)
}

func (v value) enter(field yamlfile.Field, describesMachine bool) value {
	next, key := v, field.Key.Text()
	next.Value = field.Value
	switch {
	case describesMachine:
		next.inObject = true
		if next.label = v.with(key); !isField(key) && next.holds == v.holds {
			next.holds = unrelated
		}
		if !next.mentions(otherThings...) {
			next.subject = v.subject
		}
	case namesMachine(key, field.Value):
		next.item, next.name = strings.ToLower(key), key
	case isIndex(key):
		next.item += "#" + key
	default:
		next.label = v.with(key)
	}
	return next
}

func isIndex(key string) bool {
	_, err := strconv.ParseUint(key, 10, 32)
	return err == nil
}

// isObject reports whether a mapping describes one machine.
func isObject(v yamlfile.Value) bool {
	describes := func(f yamlfile.Field) bool { return isField(f.Key.Text()) && f.Value.IsScalar() }
	listsOthers := func(f yamlfile.Field) bool {
		l := label{}.with(f.Key.Text())
		_, isAddress := listing.ParseAddress(f.Value.Text())
		several := f.Value.IsList() || f.Value.IsMapping()
		return len(l.groups(true)) > 0 && (several || isAddress) && !isField(f.Key.Text()) || several && l.holds == anything && l.mentions(machineWords...)
	}
	return slices.ContainsFunc(v.Fields(), describes) && !slices.ContainsFunc(v.Fields(), listsOthers)
}

// namesMachine tells the key of a map of machines from that of a group, such as "workers".
func namesMachine(key string, v yamlfile.Value) bool {
	switch l := (label{}).with(key); {
	case !listing.IsName(key), isField(key):
		return false
	case v.IsList():
		return strings.ContainsAny(key, "0123456789") && l.holds == anything && !slices.ContainsFunc(v.Items(), yamlfile.Value.IsMapping)
	default:
		return isObject(v) || v.IsScalar() && l.holds == anything
	}
}
