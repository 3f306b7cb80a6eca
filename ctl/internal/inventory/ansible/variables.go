package ansible

import (
	"iter"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// variable is a scalar, a list or a mapping. Any may be a secret, so none leaves this package unless
// it is asked for by name.
type variable struct {
	text, origin string
	items        []variable
	fields       mapping // nil unless it is one
	// opaque means that only Ansible can know the value.
	opaque bool
	// verbatim means that braces in the text are no template.
	verbatim bool
}

// variables are named in lower case.
type variables map[string]variable

func variablesIn(value yamlfile.Value) variables {
	fields := value.Fields()
	vars := make(variables, len(fields))
	for _, field := range fields {
		vars[strings.ToLower(field.Key.Text())] = variableOf(field.Value, field.Key.Origin())
	}
	return vars
}

// mapping is the fields of a variable, in the order of their names. An inventory can have a million
// small ones, and a map has room for eight at the least.
type mapping []field

type field struct {
	name  string
	value variable
}

func mappingOf(vars variables) mapping {
	m := make(mapping, 0, len(vars))
	for name, v := range vars {
		m = append(m, field{name, v})
	}
	slices.SortFunc(m, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return m
}

func (m mapping) get(name string) (v variable, found bool) {
	i, found := slices.BinarySearchFunc(m, name, func(f field, name string) int { return strings.Compare(f.name, name) })
	if found {
		v = m[i].value
	}
	return v, found
}

func (m mapping) all() iter.Seq2[string, variable] {
	return func(yield func(string, variable) bool) {
		for _, f := range m {
			if !yield(f.name, f.value) {
				return
			}
		}
	}
}

// changed returns a copy with what change makes of each value.
func (m mapping) changed(change func(variable) variable) mapping {
	changed := slices.Clone(m)
	for i := range changed {
		changed[i].value = change(changed[i].value)
	}
	return changed
}

func variableOf(value yamlfile.Value, origin string) variable {
	v := variable{text: value.Text(), origin: origin, verbatim: value.Tag() == "!unsafe"}
	switch {
	case strings.EqualFold(value.Tag(), "!vault"), value.Get("__ansible_vault").Present():
		return variable{origin: origin, opaque: true}
	case value.Get("__ansible_unsafe").Present():
		v.text, v.verbatim = value.Get("__ansible_unsafe").Text(), true
	case value.IsMapping():
		v.fields = mappingOf(variablesIn(value))
		_, v.opaque = v.fields.get("") // What YAML makes of a template without quotes.
	case value.IsList():
		items := value.Items()
		v.items = slices.Grow(v.items, len(items))
		for _, item := range items {
			v.items = append(v.items, variableOf(item, item.Origin()))
		}
	}
	return v
}

// size counts the variables, with their items and fields.
func (vars variables) size() (n int) {
	for _, v := range vars {
		n += v.size()
	}
	return n
}

func (v variable) size() int {
	n := 1
	for _, field := range v.fields {
		n += field.value.size()
	}
	for _, item := range v.items {
		n += item.size()
	}
	return n
}

// from returns a value that was written within a text, as all at that text's origin.
func (v variable) from(origin string) variable {
	moved := variable{text: v.text, origin: origin, opaque: v.opaque, verbatim: v.verbatim}
	for _, item := range v.items {
		moved.items = append(moved.items, item.from(origin))
	}
	moved.fields = v.fields.changed(func(field variable) variable { return field.from(origin) })
	return moved
}

func (v variable) isTemplate() bool {
	return !v.verbatim && (strings.Contains(v.text, "{{") || strings.Contains(v.text, "{%"))
}

// flat joins the items of a list by commas.
func (v variable) flat() variable {
	var texts []string
	for _, item := range v.items {
		texts, v.opaque = append(texts, item.text), v.opaque || item.opaque
	}
	if texts != nil {
		v.text = strings.Join(texts, ",")
	}
	return v
}
