package ansible

import (
	"regexp"
	"slices"
	"strings"
)

// A text of options often has one part that only Ansible can render, such as a node's address. That
// must not hide the rest.

// unreadMark stands where such a part was.
const unreadMark = "probemesh_unread"

var (
	// definedBlock matches "{% if a is defined or b is defined %}...{% endif %}" with no block inside it.
	definedBlock = regexp.MustCompile(`\{%-?\s*if\s+((?:\w+ is defined\s+or\s+)*\w+) is defined\s*-?%\}((?:[^{]|\{[^%])*)\{%-?\s*endif\s*-?%\}`)
	// literalChoice matches "'--one' if condition else '--other'", where the first may have one operand added.
	literalChoice = regexp.MustCompile(`(?s)^\s*('[^']*'|"[^"]*")(\s*[+~]\s*\w+)?\s+if\s.*\selse\s+('[^']*'|"[^"]*")\s*$`)
	// decisiveOption matches the options that choose the ports.
	decisiveOption = regexp.MustCompile(`flannel-backend|listen-port|node-port-range|cni`)
	// unreadValue matches an option whose value has the mark, as a flag or in YAML.
	unreadValue = regexp.MustCompile(`(--[\w-]+[= ]|[\w-]:[ \t]+|\n[ \t]*- )\S*` + unreadMark + `\S*`)
)

// partly renders a variable that holds options. What is left opaque is a single option's value or,
// if any option may hide in it, the whole.
func (s *scope) partly(name string) variable {
	written, _ := s.host.lookup(name)
	v := s.value(name)
	if v.opaque {
		return s.renderPartly(written)
	}
	for i, item := range written.items {
		if v.items[i].opaque {
			v.items[i] = s.renderPartly(item)
		}
	}
	return v
}

func (s *scope) renderPartly(written variable) variable {
	text := (&evaluation{inv: s.inv}).marking(s.host, written.text)
	if !written.isTemplate() || strings.Contains(text, "{%") || strings.Contains(unreadValue.ReplaceAllString(text, ""), unreadMark) {
		return variable{origin: written.origin, opaque: true}
	}
	return variable{text: text, origin: written.origin, verbatim: true}
}

// marking renders a template, with the mark for each part that cannot be rendered.
func (e *evaluation) marking(h *host, template string) string {
	template = definedBlock.ReplaceAllStringFunc(template, func(block string) string {
		parts := definedBlock.FindStringSubmatch(block)
		names := strings.Fields(strings.ToLower(strings.ReplaceAll(parts[1], " is defined", "")))
		switch {
		case slices.ContainsFunc(names, func(name string) bool { _, found := h.lookup(name); return found }):
			return parts[2]
		case e.inv.sealed:
			return block
		}
		return ""
	})
	return placeholder.ReplaceAllStringFunc(template, func(part string) string {
		inside := strings.TrimSpace(part[2 : len(part)-2])
		rendered := e.render(h, part).flat()
		referred, _ := h.lookup(strings.ToLower(inside))
		switch e.steps++; {
		case e.steps > mostSteps:
		case !rendered.opaque && rendered.fields == nil:
			return rendered.text
		case referred.isTemplate():
			return strings.TrimSpace(e.marking(h, referred.text))
		case literalChoice.MatchString(inside) && strings.HasPrefix(inside[1:], "--") && !decisiveOption.MatchString(inside):
			return ""
		}
		return unreadMark
	})
}
