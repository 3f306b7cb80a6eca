package ansible

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// scope reads the variables of one host, and keeps the first error. No error quotes a value.
type scope struct {
	inv  *inventory
	host *host
	// asked is the names that were looked for, if they are to be recorded.
	asked map[string]bool
	err   error
}

// lookup returns a variable as it was written, by Ansible's precedence.
func (h *host) lookup(name string) (variable, bool) {
	for _, layer := range slices.Backward(h.layers) {
		if v, found := layer[name]; found {
			return v, true
		}
	}
	return variable{}, false
}

func (s *scope) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, found := s.host.lookup(name)
		return found
	})
}

// value evaluates a variable, or a field such as "loadbalancer_apiserver.port".
func (s *scope) value(path string) variable {
	name, field, isField := strings.Cut(path, ".")
	if s.asked != nil {
		s.asked[name] = true
	}
	written, found := s.host.lookup(name)
	if !found {
		return variable{}
	}
	v := (&evaluation{inv: s.inv}).evaluate(s.host, written)
	if isField && !v.opaque {
		v, _ = v.fields.get(field)
		return v
	}
	return v
}

// shown returns a variable as it was written, since any that it refers to may be a secret.
func (s *scope) shown(name string) string {
	written, _ := s.host.lookup(name)
	return written.flat().text
}

// get returns the first of the named variables that is set. Its text is empty if it cannot be known.
func (s *scope) get(names ...string) (string, variable) {
	for _, name := range names {
		switch v := s.value(name).flat(); {
		case v.opaque:
			s.ignore(name, v)
			return name, variable{origin: v.origin, opaque: true}
		case v.text != "":
			return name, v
		}
	}
	return "", variable{}
}

// ignore records a variable that only Ansible can evaluate.
func (s *scope) ignore(name string, v variable) {
	if _, noted := s.inv.unknown[name]; !noted {
		s.inv.unknown[name] = v
	}
}

func (s *scope) text(names ...string) string {
	_, v := s.get(names...)
	return v.text
}

func (s *scope) refuse(name string, v variable, expected string) {
	if s.err == nil {
		s.err = fmt.Errorf("%s: the value of %s is not %s; correct it", v.origin, name, expected)
	}
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1", "y", "t"}, strings.ToLower(text))
}

func (s *scope) flag(name string, otherwise bool) bool {
	if text := s.text(name); text != "" {
		return isTrue(text)
	}
	return otherwise
}

func (s *scope) port(names ...string) uint16 {
	name, v := s.get(names...)
	port, ok := listing.ParsePort(v.text)
	if !ok && v.text != "" {
		s.refuse(name, v, "a port from 1 to 65535")
	}
	return port
}

func (s *scope) address(name string) string {
	_, v := s.get(name)
	address, ok := listing.ParseAddress(v.text)
	if ok {
		return address.String()
	}
	if v.text != "" {
		s.refuse(name, v, "an IP address")
	}
	return ""
}

// hostName returns a name or an address.
func (s *scope) hostName(names ...string) string {
	name, v := s.get(names...)
	if address, ok := listing.ParseAddress(strings.Trim(v.text, "[]")); ok {
		return address.String()
	}
	text := strings.TrimSuffix(v.text, ".")
	if text != "" && !listing.IsName(text) {
		s.refuse(name, v, "a host name or an address")
		return ""
	}
	return text
}
