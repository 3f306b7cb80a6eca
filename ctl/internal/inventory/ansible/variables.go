package ansible

import (
	"strings"

	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// variable is a scalar, a list or a mapping. Any may be a secret, so none leaves this package unless
// it is asked for by name.
type variable struct {
	text, origin string
	items        []variable
	fields       variables
	// opaque means that only Ansible can know the value.
	opaque bool
	// verbatim means that braces in the text are no template.
	verbatim bool
}

// variables are named in lower case.
type variables map[string]variable

func variablesIn(mapping yamlfile.Value) variables {
	fields := mapping.Fields()
	vars := make(variables, len(fields))
	for _, field := range fields {
		vars[strings.ToLower(field.Key.Text())] = variableOf(field.Value, field.Key.Origin())
	}
	return vars
}

func variableOf(value yamlfile.Value, origin string) variable {
	v := variable{text: value.Text(), origin: origin, verbatim: value.Tag() == "!unsafe"}
	switch {
	case strings.EqualFold(value.Tag(), "!vault"), value.Get("__ansible_vault").Present():
		return variable{origin: origin, opaque: true}
	case value.Get("__ansible_unsafe").Present():
		v.text, v.verbatim = value.Get("__ansible_unsafe").Text(), true
	case value.IsMapping():
		v.fields = variablesIn(value)
		_, v.opaque = v.fields[""] // What YAML makes of a template without quotes.
	case value.IsList():
		for _, item := range value.Items() {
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
	n := 1 + v.fields.size()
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
	if v.fields != nil {
		moved.fields = variables{}
	}
	for name, field := range v.fields {
		moved.fields[name] = field.from(origin)
	}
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
