package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
)

// list returns what the inventory says of the cluster and its nodes.
func (inv *inventory) list(dir string) (listing.Listing, error) {
	for _, g := range slices.SortedFunc(maps.Values(inv.groups), byName) {
		if err := g.measure(); err != nil {
			return listing.Listing{}, err
		}
	}
	if dir != "" {
		if err := inv.readBeside(dir); err != nil {
			return listing.Listing{}, err
		}
	}

	var outsiders []listing.Host
	unknown := map[string]variable{}
	cluster := cluster{Listing: &inv.result, taken: map[string]bool{}}
	for _, h := range inv.order {
		groups, err := inv.groupsOf(h)
		if err != nil {
			return listing.Listing{}, err
		}
		s := &scope{vars: variablesOf(h, groups), unknown: unknown}
		node := listing.Host{NodeRecord: &pb.NodeRecord{Name: h.name, Origin: h.origin}}
		if !node.Join(roleNames(groups), s.isOutside(h.name)) {
			outsiders = append(outsiders, node)
			continue
		}
		s.describe(&node)
		if cluster.take(s); s.err != nil {
			return listing.Listing{}, s.err
		}
		inv.result.Hosts = append(inv.result.Hosts, node)
	}

	inv.result.PassOver(outsiders, "a bastion, a load balancer or the local machine")
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		inv.result.Remark(unknown[name].origin, "%s is ignored, as only Ansible can evaluate or decrypt it; write the value out to have it used", name)
	}
	listing.DropSharedHints(inv.result.Hosts)
	return inv.result, listing.CheckDistinct(inv.result.Hosts)
}

func roleNames(groups []*group) (names []string) {
	for _, g := range groups {
		if g.name != "all" && g.name != "ungrouped" {
			names = append(names, g.name)
		}
	}
	slices.Sort(names)
	return names
}

// isOutside reports whether a host is no node unless a group makes it one.
func (s *scope) isOutside(name string) bool {
	connection := strings.TrimPrefix(strings.ToLower(s.vars["ansible_connection"].text), "ansible.builtin.")
	forwarded := s.vars["ansible_host"].text != "" || s.vars["ansible_port"].text != ""
	return connection == "local" || listing.IsLocal(name) && !forwarded || strings.EqualFold(name, "bastion")
}

func (s *scope) describe(node *listing.Host) {
	for _, name := range []string{"ip", "ip6", "openshift_ip"} {
		node.Addresses = listing.Add(node.Addresses, s.address(name))
	}
	// Where both forms are set, Ansible's SSH connection takes the old one.
	node.Login = listing.Login{
		Host:    cmp.Or(s.host("ansible_ssh_host", "ansible_host"), node.Name),
		User:    s.text("ansible_ssh_user", "ansible_user"),
		Port:    s.port("ansible_ssh_port", "ansible_port"),
		KeyFile: s.text("ansible_ssh_private_key_file", "ansible_private_key_file"),
	}
	if strings.ContainsAny(node.Login.KeyFile, "\n") || strings.HasPrefix(node.Login.KeyFile, "-----") || secret.HasKey(node.Login.KeyFile) {
		node.Login.KeyFile = "" // The key itself.
	}
	node.AlsoKnownAs(node.Name)
	node.AlsoKnownAs(node.Login.Host)
	for _, name := range []string{"access_ip", "access_ip6", "openshift_public_ip", "openshift_hostname", "kube_override_hostname"} {
		node.AlsoKnownAs(s.host(name))
	}
}
