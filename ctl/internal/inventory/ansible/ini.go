package ansible

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

var (
	sectionLine = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?$`)
	childLine   = regexp.MustCompile(`^([^:\]\s=#]+)\s*(?:#.*)?$`)
	hostLine    = regexp.MustCompile(`^[^\s#;=]+\s+\w+=`)
	literal     = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(.*?))(?:\s+#.*)?$`)
	unescape    = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`)
)

// HasSections reports whether a text has a line such as "[workers]".
func HasSections(text []byte) bool { return hasLine(text, sectionLine) }

// HasHostVariables reports whether a text has a line such as "node1 ip=192.0.2.1".
func HasHostVariables(text []byte) bool { return hasLine(text, hostLine) }

func hasLine(text []byte, pattern *regexp.Regexp) bool {
	for line := range strings.Lines(string(text)) {
		if strings.ContainsAny(line, "[=") && pattern.MatchString(strings.TrimSpace(line)) {
			return true
		}
	}
	return false
}

// ReadINI reads an inventory in INI form, and the group_vars and host_vars in dir unless that is empty.
func ReadINI(file, dir string, text []byte) (listing.Listing, error) {
	inv := newInventory()
	if err := inv.readINI(file, text); err != nil {
		return listing.Listing{}, err
	}
	return inv.list(dir)
}

func (inv *inventory) readINI(file string, text []byte) error {
	p := iniParser{inventory: inv, section: inv.groups["all"]}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if err := p.parse(line, fmt.Sprintf("%s:%d", file, number)); err != nil {
			return err
		}
	}
	return nil
}

type iniParser struct {
	*inventory
	section *group
	kind    string
}

func (p *iniParser) parse(line, origin string) error {
	if match := sectionLine.FindStringSubmatch(line); match != nil {
		return p.open(match[1], strings.ToLower(match[2]), origin)
	}
	if line[0] == '[' && (line[len(line)-1] == ']' || !strings.Contains(line, "]")) {
		return fmt.Errorf("%s: the section's heading is not valid; write [group], [group:children] or [group:vars], without spaces", origin)
	}
	switch p.kind {
	case "children":
		return p.addChild(line, origin)
	case "vars":
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			return fmt.Errorf("%s: a line of a vars section must be name=value; if this is a host, move it under its [group]", origin)
		}
		vars := variables{}
		vars.setLiteral(strings.TrimSpace(name), value, origin)
		return p.assign(p.section.inline, vars, origin)
	}
	return p.addHostLine(line, origin)
}

func (p *iniParser) open(name, kind, origin string) (err error) {
	if p.section, err = p.group(name, origin); err != nil {
		return err
	}
	switch p.kind = kind; kind {
	case "", "hosts", "children":
		p.declared[p.section.name] = true
	case "vars":
		p.referred = append(p.referred, p.section)
	default:
		return fmt.Errorf("%s: the section's kind is not known; write [group], [group:children] or [group:vars]", origin)
	}
	return nil
}

func (p *iniParser) addChild(line, origin string) error {
	match := childLine.FindStringSubmatch(line)
	if match == nil {
		return fmt.Errorf("%s: a line of a children section must be one group's name; if this is a host, move it under its [group]", origin)
	}
	child, err := p.group(match[1], origin)
	if err != nil {
		return err
	}
	p.section.adopt(child)
	p.referred = append(p.referred, child)
	return nil
}

func (p *iniParser) addHostLine(line, origin string) error {
	fields, err := shellFields(line, true)
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	vars := variables{}
	for _, field := range fields[1:] {
		name, value, _ := strings.Cut(field, "=")
		if name == "" || name == field {
			return fmt.Errorf("%s: in an Ansible inventory only name=value may follow a host; put quotes around a value with spaces", origin)
		}
		vars.setLiteral(name, value, origin)
	}
	return p.addHosts(p.section, fields[0], origin, vars)
}

// setLiteral reads a value as Ansible does: as a Python literal if it is one, and else as text.
func (vars variables) setLiteral(name, value, origin string) {
	v := variable{text: strings.TrimSpace(value), origin: origin}
	if strings.ContainsAny(v.text, `"'#`) { // Most values are bare, and the pattern is slow.
		match := literal.FindStringSubmatch(v.text)
		v.text = unescape.Replace(match[1]+match[2]) + match[3]
	}
	switch {
	case v.text == "None":
		v.text = ""
	case strings.HasPrefix(v.text, "{{"), strings.HasPrefix(v.text, "{%"):
	case strings.HasPrefix(v.text, "{") || strings.HasPrefix(v.text, "["):
		if documents, _ := yamlfile.Parse(origin, []byte(v.text)); len(documents) == 1 {
			v = variableOf(documents[0], origin).from(origin)
		}
	}
	vars[strings.ToLower(name)] = v
}

// shellFields splits a line as Python's shlex does. With comments, a "#" outside quotes ends it, even within a word.
func shellFields(line string, comments bool) ([]string, error) {
	var fields []string
	var field strings.Builder
	var quote rune
	begun, escaped := false, false
	end := func() {
		if begun {
			fields = append(fields, field.String())
		}
		field.Reset()
	}
	for _, r := range line {
		switch {
		case escaped:
			if escaped = false; quote != 0 && r != quote && r != '\\' {
				field.WriteRune('\\')
			}
			field.WriteRune(r)
		case r == '\\' && quote != '\'':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			field.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
		case r == '#' && comments:
			end()
			return fields, nil
		case unicode.IsSpace(r):
			end()
			begun = false
			continue
		default:
			field.WriteRune(r)
		}
		begun = true
	}
	if quote != 0 || escaped {
		return nil, errors.New("the line ends within quotes or after a backslash; close the quotes, and keep each host on one line")
	}
	end()
	return fields, nil
}
