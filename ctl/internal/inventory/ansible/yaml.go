package ansible

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// Recognises reports whether documents are an inventory in YAML, or what `ansible-inventory --list` prints.
func Recognises(documents []yamlfile.Value) bool {
	return len(documents) > 0 && slices.ContainsFunc(documents[0].Fields(), func(top yamlfile.Field) bool {
		return strings.EqualFold(top.Key.Text(), "all") || slices.ContainsFunc(top.Value.Fields(), func(f yamlfile.Field) bool {
			return slices.Contains([]string{"hosts", "children", "vars", "hostvars"}, strings.ToLower(f.Key.Text()))
		})
	})
}

// Read reads the documents that Recognises does, and the group_vars and host_vars in dir unless that is empty.
func Read(documents []yamlfile.Value, dir string) (listing.Listing, error) {
	inv := newInventory()
	if err := inv.readDocuments(documents); err != nil {
		return listing.Listing{}, err
	}
	return inv.list(dir)
}

func (inv *inventory) readDocuments(documents []yamlfile.Value) error {
	for _, document := range documents {
		if !document.IsMapping() {
			return document.Errorf("this document is no Ansible inventory, unlike the first; give it a file of its own")
		}
		for _, top := range document.Fields() {
			if strings.EqualFold(top.Key.Text(), "_meta") {
				continue
			}
			if _, err := inv.readGroup(top); err != nil {
				return err
			}
		}
		for _, entry := range document.Get("_meta", "hostvars").Fields() {
			if err := inv.readHostVariables(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// readHostVariables adds no host: one that no group lists is none to Ansible either.
func (inv *inventory) readHostVariables(entry yamlfile.Field) error {
	if strings.Contains(entry.Key.Text(), "[") {
		return nil // Ansible expands no range here.
	}
	if names, _, err := listing.Expand(entry.Key.Text()); err == nil {
		if h := inv.hosts[strings.ToLower(names[0])]; h != nil {
			return inv.assign(h.inline, variablesIn(entry.Value), entry.Key.Origin())
		}
	}
	return nil
}

func (inv *inventory) readGroup(definition yamlfile.Field) (*group, error) {
	g, err := inv.group(definition.Key.Text(), definition.Key.Origin())
	if err != nil {
		return nil, err
	}
	inv.declared[g.name] = true
	switch {
	case definition.Value.IsList(): // Inventory scripts may give a group so.
		return g, inv.readHosts(g, definition.Value)
	case definition.Value.IsScalar():
		return nil, definition.Key.Errorf("a group must hold hosts, children or vars; if this is a variable, move it under vars")
	}
	for _, field := range definition.Value.Fields() {
		switch key := strings.ToLower(field.Key.Text()); {
		case key == "hosts":
			err = inv.readHosts(g, field.Value)
		case key == "children":
			err = inv.readChildren(g, field.Value)
		case key == "vars":
			err = inv.assign(g.inline, variablesIn(field.Value), field.Key.Origin())
		case field.Value.IsScalar():
			inv.result.Remark(definition.Key.Origin(), "the group %s has variables outside vars, which are ignored, as by Ansible", g.name)
		default:
			err = field.Key.Errorf("the group %s may hold only hosts, children and vars; check this key's spelling and indentation", g.name)
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (inv *inventory) readHosts(g *group, hosts yamlfile.Value) error {
	for _, entry := range entries(hosts) {
		if entry.Value.Present() && !entry.Value.IsMapping() {
			return entry.Key.Errorf("a host may hold only variables, as in \"ansible_host: 192.0.2.1\"; check the indentation")
		}
		if err := inv.addHosts(g, entry.Key.Text(), entry.Key.Origin(), variablesIn(entry.Value)); err != nil {
			return err
		}
	}
	return nil
}

func (inv *inventory) readChildren(g *group, children yamlfile.Value) error {
	for _, entry := range entries(children) {
		child, err := inv.readGroup(entry)
		if err != nil {
			return err
		}
		g.adopt(child)
	}
	return nil
}

// entries returns a mapping's fields, and takes the names in a list for keys without values.
func entries(value yamlfile.Value) (fields []yamlfile.Field) {
	for _, item := range value.Items() {
		if item.IsMapping() {
			fields = append(fields, item.Fields()...)
		} else {
			fields = append(fields, yamlfile.Field{Key: item})
		}
	}
	return fields
}
