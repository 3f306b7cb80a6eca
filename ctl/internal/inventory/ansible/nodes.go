package ansible

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const unreadRemark = "%s is ignored, as only Ansible can evaluate or decrypt it; write the value out to have it used"

// list returns what the inventory says of the cluster and its nodes.
func (inv *inventory) list(dir string) (listing.Listing, error) {
	if err := inv.settle(dir); err != nil {
		return listing.Listing{}, err
	}

	var outsiders []listing.Host
	var scopes []*scope
	others := map[string][]listing.Host{}
	for _, h := range inv.order {
		s := &scope{inv: inv, host: h}
		node := listing.Host{NodeRecord: &pb.NodeRecord{Name: h.name, Origin: h.origin}}
		isNode := node.Join(roleNames(h.groups), s.isOutside(h.name))
		isNode = inv.addQualifiedRoles(node, h.groups) || isNode
		switch system := s.otherSystem(); {
		case system != "":
			others[system] = append(others[system], node)
		case !isNode:
			outsiders = append(outsiders, node)
		default:
			s.describe(&node)
			scopes, inv.result.Hosts = append(scopes, s), append(inv.result.Hosts, node)
		}
	}
	cluster := inv.newCluster()
	for _, s := range scopes {
		if cluster.take(s); s.err != nil {
			return listing.Listing{}, s.err
		}
	}

	inv.result.PassOver(outsiders, "a bastion, a load balancer or the local machine")
	for _, system := range slices.Sorted(maps.Keys(others)) {
		names := each.Map(others[system], func(h listing.Host) string { return h.Name })
		inv.result.Remark(others[system][0].Origin, "passed over %s, as %s, on which no agent runs", words.List(names), system)
	}
	if err := inv.readInstaller(); err != nil {
		return listing.Listing{}, err
	}
	inv.remarkOnLookalikes()
	for _, name := range slices.Sorted(maps.Keys(inv.unknown)) {
		inv.result.Remark(inv.unknown[name].origin, unreadRemark, name)
	}
	inv.dropSharedAddresses()
	listing.DropSharedHints(inv.result.Hosts)
	return inv.result, listing.CheckDistinct(inv.result.Hosts)
}

// settle gives each host its groups and variables, once all files are read.
func (inv *inventory) settle(dir string) (err error) {
	inv.dir = dir
	for _, g := range inv.referred {
		if !inv.declared[g.name] {
			return fmt.Errorf("%s: no section lists the hosts or children of the group named here; correct the name, or add the section", g.origin)
		}
	}
	if err := inv.addKubesprayGroups(); err != nil {
		return err
	}
	for _, g := range inv.sortedGroups() {
		if err := g.measure(); err != nil {
			return err
		}
	}
	if dir != "" {
		if err := inv.readBeside(dir); err != nil {
			return err
		}
	}
	for _, h := range inv.order {
		if h.groups, err = inv.groupsOf(h); err != nil {
			return err
		}
		h.layers = layersOf(h)
	}
	return nil
}

func roleNames(groups []*group) (names []string) {
	for _, g := range groups {
		if g.name != "all" && g.name != "ungrouped" && !g.implied {
			names = append(names, g.name)
		}
	}
	slices.Sort(names)
	return names
}

// isOutside reports whether a host is no node unless a group makes it one.
func (s *scope) isOutside(name string) bool {
	forwarded := s.value("ansible_host").text != "" || s.value("ansible_port").text != "" && s.value("ansible_port").text != "22"
	return s.connection() == "local" || listing.IsLocal(name) && !forwarded || strings.EqualFold(name, "bastion")
}

func (s *scope) describe(node *listing.Host) {
	for _, name := range []string{"ip", "ip6", "openshift_ip"} {
		node.Addresses = listing.Add(node.Addresses, s.address(name))
	}
	node.Login = s.login()
	if address, ok := listing.ParseAddress(node.Login.Host); ok && address.IsGlobalUnicast() && node.Addresses == nil && node.Login.Host != node.Name {
		node.LoginAddress = address.String()
	}
	node.AlsoKnownAs(node.Name)
	node.AlsoKnownAs(node.Login.Host)
	for _, name := range []string{"access_ip", "access_ip6", "openshift_public_ip", "openshift_hostname", "kube_override_hostname"} {
		node.AlsoKnownAs(s.hostName(name))
	}
	for _, name := range []string{"access_ip", "access_ip6"} {
		if address, ok := listing.ParseAddress(s.hostName(name)); ok && address.IsGlobalUnicast() && !slices.Contains(node.Addresses, address.String()) {
			node.PublicAddresses = listing.Add(node.PublicAddresses, address.String())
		}
	}
}

// dropSharedAddresses takes from nodes the addresses that stand for several of them: one whose ports
// are forwarded to their SSH servers, and one behind which they all hide.
func (inv *inventory) dropSharedAddresses() {
	for _, shared := range each.GroupBy(inv.result.Hosts, func(h listing.Host) string { return h.Login.Host }) {
		if len(each.Distinct(shared.Items, func(h listing.Host) uint16 { return h.Login.Port })) > 1 {
			for _, h := range shared.Items {
				h.LoginAddress = ""
			}
		}
	}
	behindNAT := each.Where(inv.result.Hosts, func(h listing.Host) bool { return h.PublicAddresses != nil })
	for _, shared := range each.GroupBy(behindNAT, func(h listing.Host) string { return h.PublicAddresses[0] }) {
		if len(shared.Items) == 1 {
			continue
		}
		for _, h := range shared.Items {
			h.PublicAddresses = nil
		}
		inv.result.Remark(shared.Items[1].Origin, "the access_ip %s is ignored, as %s share it; give each its own", shared.Key,
			words.List(each.Map(shared.Items, func(h listing.Host) string { return h.Name })))
	}
}
