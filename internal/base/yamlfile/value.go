package yamlfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Value is a mapping, a list or a scalar, with aliases resolved. Every method works on a value
// that is absent, so a chain of them needs one check at its end.
type Value struct {
	file string
	node *node
}

// Field is an entry of a mapping.
type Field struct{ Key, Value Value }

func (v Value) child(i int) Value { return Value{v.file, &v.node.content[i]} }

func (v Value) is(kind yaml.Kind) bool { return v.node != nil && v.node.kind == kind }

// Present reports whether the value is there and not null.
func (v Value) Present() bool { return v.node != nil && v.node.tag != "!!null" }

// IsMapping reports whether the value has fields.
func (v Value) IsMapping() bool { return v.is(yaml.MappingNode) }

// IsList reports whether the value has items.
func (v Value) IsList() bool { return v.is(yaml.SequenceNode) }

// IsScalar reports whether the value is text, a number or a boolean.
func (v Value) IsScalar() bool { return v.is(yaml.ScalarNode) && v.Present() }

// Tag returns the value's tag, such as "!!str" or "!vault".
func (v Value) Tag() string {
	if v.node == nil {
		return ""
	}
	return v.node.tag
}

// Text returns a scalar as it was written, without the space around it, and "" for anything else.
func (v Value) Text() string {
	if !v.IsScalar() {
		return ""
	}
	return strings.TrimSpace(v.node.value)
}

// Items returns a list's items. Any other value that is present is a list of one.
func (v Value) Items() []Value {
	switch {
	case !v.Present():
		return nil
	case !v.IsList():
		return []Value{v}
	}
	items := make([]Value, len(v.node.content))
	for i := range items {
		items[i] = v.child(i)
	}
	return items
}

// Fields returns a mapping's entries in order, then those that "<<" merges in and it lacks.
// A key that is written twice is returned twice.
func (v Value) Fields() []Field {
	if !v.IsMapping() {
		return nil
	}
	var merged []Field
	fields := make([]Field, 0, len(v.node.content)/2)
	for i := 0; i+1 < len(v.node.content); i += 2 {
		field := Field{v.child(i), v.child(i + 1)}
		if field.Key.Tag() != "!!merge" {
			fields = append(fields, field)
			continue
		}
		for _, source := range field.Value.Items() {
			merged = append(merged, source.Fields()...)
		}
	}
	if merged == nil {
		return fields
	}
	taken := map[string]bool{}
	for _, field := range fields {
		taken[field.Key.Text()] = true
	}
	for _, field := range merged {
		if !taken[field.Key.Text()] {
			fields, taken[field.Key.Text()] = append(fields, field), true
		}
	}
	return fields
}

// Get follows keys through mappings, whatever their letter case. Of keys that are alike, the last counts.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		v = v.field(key)
	}
	return v
}

// field lists the fields only if some are merged in, since readers ask each value for many keys.
func (v Value) field(key string) Value {
	found := Value{file: v.file}
	if !v.IsMapping() {
		return found
	}
	for i := 0; i+1 < len(v.node.content); i += 2 {
		switch written := v.child(i); {
		case written.Tag() == "!!merge":
			return v.mergedField(key)
		case strings.EqualFold(written.Text(), key):
			found = v.child(i + 1)
		}
	}
	return found
}

func (v Value) mergedField(key string) Value {
	for _, field := range slices.Backward(v.Fields()) {
		if strings.EqualFold(field.Key.Text(), key) {
			return field.Value
		}
	}
	return Value{file: v.file}
}

// Origin returns "file:line", or the file alone for a value that is absent.
func (v Value) Origin() string {
	if v.node == nil {
		return v.file
	}
	return v.file + ":" + strconv.Itoa(int(v.node.line))
}

// Errorf returns an error that begins with the value's origin.
func (v Value) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", v.Origin(), fmt.Errorf(format, args...))
}
