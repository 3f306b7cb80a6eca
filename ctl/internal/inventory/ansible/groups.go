package ansible

import (
	"regexp"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/words"
)

var controlWord = regexp.MustCompile(`(^|[_-])(master|control[_-]?plane|cp)s?\d*($|[_-])`)

// addQualifiedRoles gives a node the roles of groups such as "additional_masters", and reports whether it had any.
func (inv *inventory) addQualifiedRoles(node listing.Host, groups []*group) (added bool) {
	for _, g := range groups {
		roles := listing.GroupNamed(listing.UsualName(g.name)).Roles
		// A group that holds both kinds of node, as "prod_k8s_nodes" may, makes no worker of a master.
		if roles == nil || slices.Contains(node.Roles, roles[0]) || roles[0] == listing.Worker && slices.Contains(node.Roles, listing.ControlPlane) {
			continue
		}
		node.Roles, added = listing.Add(node.Roles, roles...), true
		inv.result.Learn("group "+g.name, "has the role "+roles[0], g.origin)
	}
	return added
}

// remarkOnLookalikes names the groups that sound like the control plane's, and whose hosts are not of it.
func (inv *inventory) remarkOnLookalikes() {
	isControl := func(h listing.Host) bool { return slices.Contains(h.Roles, listing.ControlPlane) }
	if !slices.ContainsFunc(inv.result.Hosts, isControl) {
		return
	}
	others := map[string][]string{} // by role
	for _, h := range inv.result.Hosts {
		if isControl(h) {
			continue
		}
		for _, role := range h.Roles {
			others[role] = append(others[role], h.Name)
		}
	}
	for _, g := range inv.sortedGroups() {
		if names := others[g.name]; names != nil && controlWord.MatchString(g.name) {
			inv.result.Remark(g.origin, "the group %s is not taken for the control plane, whose ports are therefore not checked on %s; if it is, make it a child of the control plane's group",
				g.name, words.List(names))
		}
	}
}

// hostsOf returns a group's hosts in Ansible's order: its own, and then its descendants' level by level.
func (inv *inventory) hostsOf(top *group) []*host {
	if top.name == "all" {
		return inv.order
	}
	if top.everyHost != nil {
		return top.everyHost
	}
	listed, visited := map[*host]bool{}, map[*group]bool{}
	for pending := []*group{top}; len(pending) > 0; pending = pending[1:] {
		g := pending[0]
		if visited[g] {
			continue
		}
		visited[g], pending = true, append(pending, g.children...)
		for _, h := range g.hosts {
			if !listed[h] {
				listed[h], top.everyHost = true, append(top.everyHost, h)
			}
		}
	}
	return top.everyHost
}

// filled returns the first of the named groups that has hosts, or nil.
func (inv *inventory) filled(names ...string) *group {
	for _, name := range names {
		if g := inv.groups[name]; g != nil && len(inv.hostsOf(g)) > 0 {
			return g
		}
	}
	return nil
}
