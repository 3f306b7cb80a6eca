package spec

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// reader keeps the first mistake that it meets, so that the format reads as a declaration.
type reader struct {
	open opener
	// networks is those of all the files that are merged.
	networks []*pb.Network
	size     int // of the values and files read so far, with aliases written out
	err      error
}

func (r *reader) fail(at yamlfile.Value, format string, args ...any) {
	if r.err == nil {
		// A URL under the wrong key is quoted like any other mistake.
		r.err = at.Errorf("%s", secret.HideInText(fmt.Errorf(format, args...).Error()))
	}
}

// field is a value with the key that it stands under.
type field struct {
	yamlfile.Value
	key     string
	written bool   // the key is there, if only with an empty value
	text    string // of a scalar, or of one of its comma-separated parts
}

// object is a mapping whose keys have been checked.
type object struct {
	yamlfile.Value
	reader *reader
	what   string
	fields map[string]field
}

func (r *reader) object(v yamlfile.Value, what string, keys []string) object {
	o := object{v, r, what, map[string]field{}}
	if !v.IsMapping() {
		r.fail(v, "%s must be a mapping, with the keys %s", what, strings.Join(keys, ", "))
	}
	for _, f := range v.Fields() {
		key := f.Key.Text()
		i := slices.IndexFunc(keys, func(known string) bool { return strings.EqualFold(known, key) })
		if i < 0 && o.fields["url"].written && !f.Value.Present() { // It may be the rest of a query or a password.
			r.fail(f.Key, "%s has a key without a value; within { }, put a URL with a comma in quotes", what)
			continue
		}
		if i < 0 {
			r.fail(f.Key, "%s has no key %q; %s", what, withoutCredentials(key), keyAdvice(f, keys))
			continue
		}
		if o.fields[keys[i]].written {
			r.fail(f.Key, "%s has %s twice; merge the two, or begin a new list item with \"- \"", what, keys[i])
		}
		o.fields[keys[i]] = field{f.Value, keys[i], true, f.Value.Text()}
	}
	return o
}

func keyAdvice(f yamlfile.Field, keys []string) string {
	if _, near := words.Nearest(f.Key.Text(), keys); near || f.Value.Present() {
		return suggest(f.Key.Text(), keys)
	}
	// {ports: 80, 443} has the key 443, and {from:all} the key from:all.
	return "within { }, put a list in [ ], text with a comma in quotes, and a space after each colon"
}

func (o object) get(key string) field { return o.fields[key] }

// need is get for a key that must have a value, such as the example.
func (o object) need(key, example string) field {
	f := o.get(key)
	if len(f.Items()) == 0 {
		o.reader.fail(o.Value, "%s needs %s, as in `%[2]s: %s`", o.what, key, example)
	}
	return f
}

// one parses a scalar. It returns the zero value if the key is absent.
func one[T any](r *reader, f field, parse func(string) (T, error)) (value T) {
	r.size += len(f.text) + 1
	switch {
	case !f.written:
	case f.IsList() || f.IsMapping():
		r.fail(f.Value, "%s: want a plain value here, not a list or a mapping", f.key)
	case r.size > largestExpansion:
		r.fail(f.Value, "with its aliases and ca files written out, the spec passes the limit of %d bytes; repeat less", largestExpansion)
	case f.text == "":
		r.fail(f.Value, "%s: a value is empty; fill it in or remove it", f.key)
	default:
		var err error
		if value, err = parse(f.text); err != nil {
			r.fail(f.Value, "%s: %w", f.key, err)
		}
	}
	return value
}

// entries reads each item of a list. A lone value is a list of one, and "a, b" is two items.
func entries[T any](r *reader, f field, read func(field) T) []T {
	var values []T
	for _, item := range f.Items() {
		for part := range strings.SplitSeq(strings.TrimSuffix(item.Text(), ","), ",") {
			if r.err != nil {
				return nil
			}
			values = append(values, read(field{item, f.key, true, strings.TrimSpace(part)}))
		}
	}
	return values
}

// list parses a list of scalars.
func list[T any](r *reader, f field, parse func(string) (T, error)) []T {
	return entries(r, f, func(item field) T { return one(r, item, parse) })
}

// filter is list for a key whose absence matches everything, which an empty value must not do by accident.
func filter[T any](r *reader, f field, parse func(string) (T, error)) []T {
	if f.written && len(f.Items()) == 0 {
		r.fail(f.Value, "%s: the list is empty; fill it in, or remove the key to mean all", f.key)
	}
	return list(r, f, parse)
}
