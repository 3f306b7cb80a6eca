// Package ansible reads Ansible's inventories: INI, YAML, and the JSON of `ansible-inventory --list`.
// Unlike Ansible it ignores letter case. It runs nothing, and renders only the simplest templates.
package ansible

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

const (
	mostGroups       = 20_000
	mostGroupsOfHost = 256
	// mostMentions bounds the work that one range costs when it is written many times.
	mostMentions = 50 * listing.MostHosts
	// mostVariables bounds those of all files together, with their items and fields.
	mostVariables = 250 * listing.MostHosts
)

// inventory is the hosts and groups of one file or folder, by their names in lower case.
type inventory struct {
	hosts    map[string]*host
	groups   map[string]*group
	order    []*host
	mentions int
	assigned int // variables
	// declared is the groups that have a section of their own, which those that are referred to need.
	declared map[string]bool
	referred []*group

	dir       string // empty for standard input
	sealed    bool   // A file of variables is encrypted.
	kubespray bool
	portFrom  string              // the origin of the API's port
	unknown   map[string]variable // that only Ansible can evaluate
	taken     map[string]bool     // the facts of the cluster that are in the result
	result    listing.Listing
}

// member is what hosts and groups have in common.
type member struct {
	name, origin string
	parents      map[*group]bool
	inline       variables // from the inventory itself
	beside       variables // from group_vars or host_vars
}

type host struct {
	member
	groups []*group    // from the one whose variables count least
	layers []variables // likewise
}

type group struct {
	member
	depth    int // the longest way up to "all"; zero until it is measured
	visiting bool
	implied  bool // No file names it: the playbook makes it.

	hosts     []*host
	children  []*group
	everyHost []*host    // once it is asked for
	hostNames []variable // likewise
}

func newMember(name, origin string) member {
	return member{name, origin, map[*group]bool{}, variables{}, variables{}}
}

func newInventory() *inventory {
	all := &group{member: newMember("all", ""), depth: 1}
	return &inventory{
		hosts: map[string]*host{}, groups: map[string]*group{"all": all}, declared: map[string]bool{"all": true, "ungrouped": true},
		unknown: map[string]variable{}, taken: map[string]bool{},
	}
}

func (inv *inventory) group(name, origin string) (*group, error) {
	name = strings.ToLower(name)
	if inv.groups[name] == nil {
		if len(inv.groups) > mostGroups {
			return nil, fmt.Errorf("%s: there are more groups than the limit of %d; list only the cluster's", origin, mostGroups)
		}
		inv.groups[name] = &group{member: newMember(name, origin)}
	}
	return inv.groups[name], nil
}

// addHosts puts the hosts that a pattern stands for into a group.
func (inv *inventory) addHosts(into *group, pattern, origin string, vars variables) error {
	names, port, err := listing.Expand(pattern)
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	if inv.mentions += len(names); inv.mentions > mostMentions {
		return fmt.Errorf("%s: hosts are named more often than the limit of %d times; nest groups instead of repeating ranges", origin, mostMentions)
	}
	for _, name := range names {
		h := inv.hosts[strings.ToLower(name)]
		if h == nil {
			if len(inv.order) == listing.MostHosts {
				return fmt.Errorf("%s: %w", origin, listing.ErrTooManyHosts)
			}
			h = &host{member: newMember(name, origin)}
			h.inline = make(variables, len(vars))
			inv.hosts[strings.ToLower(name)], inv.order = h, append(inv.order, h)
			if port != 0 { // Ansible heeds a port only where the host is first named.
				h.inline["ansible_port"] = variable{text: strconv.Itoa(int(port)), origin: origin}
			}
		}
		if !h.parents[into] {
			h.parents[into], into.hosts = true, append(into.hosts, h)
		}
		if err := inv.assign(h.inline, vars, origin); err != nil {
			return err
		}
	}
	return nil
}

// assign gives variables to a host or a group.
func (inv *inventory) assign(into, vars variables, origin string) error {
	inv.assigned += vars.size()
	if inv.assigned > mostVariables {
		return fmt.Errorf("%s: there are more variables than the limit of %d; give those that hosts share to their group, or add --export to ansible-inventory --list", origin, mostVariables)
	}
	maps.Copy(into, vars)
	return nil
}

func (g *group) adopt(child *group) {
	if !child.parents[g] {
		child.parents[g], g.children = true, append(g.children, child)
	}
}

func (inv *inventory) sortedGroups() []*group {
	return slices.SortedFunc(maps.Values(inv.groups), byName)
}

// measure finds the depth of a group and its ancestors.
func (g *group) measure() error {
	if g.depth != 0 {
		return nil
	}
	if g.visiting {
		return fmt.Errorf("%s: the group %s is among its own children; break the loop", g.origin, g.name)
	}
	g.visiting = true
	depth := 1
	for _, parent := range slices.SortedFunc(maps.Keys(g.parents), byName) {
		if err := parent.measure(); err != nil {
			return err
		}
		depth = max(depth, parent.depth)
	}
	g.depth = depth + 1
	return nil
}

func byName(a, b *group) int { return strings.Compare(a.name, b.name) }

// groupsOf returns all the groups of a host, from the one whose variables count least.
func (inv *inventory) groupsOf(h *host) ([]*group, error) {
	found := map[*group]bool{inv.groups["all"]: true}
	for pending := slices.Collect(maps.Keys(h.parents)); len(pending) > 0; pending = pending[1:] {
		if g := pending[0]; !found[g] {
			found[g], pending = true, slices.AppendSeq(pending, maps.Keys(g.parents))
		}
		if len(found) > mostGroupsOfHost {
			return nil, fmt.Errorf("%s: %s is in more groups than the limit of %d; list only the cluster's", h.origin, h.name, mostGroupsOfHost)
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority(), b.priority()), byName(a, b))
	}), nil
}

func (g *group) priority() int {
	if priority, err := strconv.Atoi(g.inline["ansible_group_priority"].text); err == nil {
		return priority
	}
	return 1
}

// layersOf puts a host's variables in the order of Ansible's precedence.
func layersOf(h *host) (layers []variables) {
	for _, g := range h.groups {
		layers = append(layers, g.inline)
	}
	for _, g := range h.groups {
		layers = append(layers, g.beside)
	}
	return slices.DeleteFunc(append(layers, h.inline, h.beside), func(layer variables) bool { return len(layer) == 0 })
}
