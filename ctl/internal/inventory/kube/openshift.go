package kube

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// The installer's provisioning network, where the file names no other.
var defaultProvisioning = netip.MustParsePrefix("172.22.0.0/24")

func (r *reader) installConfig(o object) error {
	networking := o.Get("networking")
	machineNetworks := []yamlfile.Value{networking.Get("machineCIDR")}
	for _, network := range networking.Get("machineNetwork").Items() {
		machineNetworks = append(machineNetworks, network.Get("cidr"))
	}
	for _, cidr := range machineNetworks {
		for _, prefix := range r.prefixes(cidr, "a machineNetwork") {
			r.Networks = append(r.Networks, &pb.Network{Name: "machine", Cidr: prefix.String(), Origin: cidr.Origin()})
		}
	}
	for _, network := range networking.Get("clusterNetwork").Items() {
		r.addRanges(network.Get("cidr"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "a clusterNetwork")
	}
	r.addRanges(networking.Get("serviceNetwork"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "a serviceNetwork")

	for _, platform := range o.Get("platform").Fields() {
		if says(platform.Key, "none", "external") {
			r.apiNames(o)
		}
		r.platformVIPs(platform.Value)
	}

	baremetal := o.Get("platform", "baremetal")
	provisioning := r.provisioningNetworks(baremetal)
	for _, host := range baremetal.Get("hosts").Items() {
		record := r.openShiftHost(host, host.Get("name"), provisioning)
		r.markBootCard(record, host.Get("bootMACAddress"))
		r.addOpenShiftHost(host, record)
	}
	if len(baremetal.Get("hosts").Items()) == 0 {
		r.remark(o.Value, "this install-config lists no hosts; they must come from an agent-config or another inventory")
	}
	return nil
}

// platformVIPs reads an on-premises platform. Its nodes resolve the API's names by a DNS server of
// their own, which is not there before the installation, so the addresses are checked instead.
func (r *reader) platformVIPs(platform yamlfile.Value) {
	earlier := len(r.VIPs)
	for _, key := range []string{"apiVIPs", "apiVIP"} {
		for _, vip := range r.addresses(platform.Get(key), "an API VIP") {
			api := endpoint{at: platform.Get(key), address: vip, port: defaultAPIPort, from: everyNode, api: true, ofCluster: true, floats: true}
			r.addEndpoint(api)
			r.addConfigServer(api)
		}
	}
	for _, key := range []string{"ingressVIPs", "ingressVIP"} {
		r.VIPs = appendNew(r.VIPs, r.addresses(platform.Get(key), "an ingress VIP")...)
	}
	if !says(platform.Get("loadBalancer", "type"), "usermanaged") {
		r.NodeVIPs = appendNew(r.NodeVIPs, r.VIPs[earlier:]...)
	}
}

// apiNames adds the names for which the operator must provide DNS records and a load balancer.
func (r *reader) apiNames(o object) {
	domain := o.Get("baseDomain")
	for _, label := range []string{"api", "api-int"} {
		// A cluster of one node may answer for api-int by itself.
		if label == "api-int" && says(o.Get("controlPlane", "replicas"), "1") {
			continue
		}
		api := endpoint{
			at: domain, what: "the name " + label + ".<metadata.name>.<baseDomain>", address: label + "." + o.name() + "." + domain.Text(),
			port: defaultAPIPort, from: everyNode, api: true, ofCluster: true,
		}
		r.addEndpoint(api)
		if label == "api-int" {
			r.addConfigServer(api)
		}
	}
}

// addConfigServer adds the port of the API's balancer from which a new machine fetches its configuration.
func (r *reader) addConfigServer(api endpoint) {
	const configServerPort = 22623
	if _, _, usable := splitEndpoint(api.address, api.port); usable { // The API's remark says why not.
		api.port, api.from, api.api = configServerPort, "candidate", false
		r.addEndpoint(api)
	}
}

func (r *reader) provisioningNetworks(baremetal yamlfile.Value) []netip.Prefix {
	switch cidr := baremetal.Get("provisioningNetworkCIDR"); {
	case says(baremetal.Get("provisioningNetwork"), "Disabled"):
		return nil
	case cidr.Present():
		return r.prefixes(cidr, "provisioningNetworkCIDR")
	}
	return []netip.Prefix{defaultProvisioning}
}

func (r *reader) agentConfig(o object) error {
	first := len(r.Hosts)
	for _, host := range o.Get("hosts").Items() {
		r.addOpenShiftHost(host, r.openShiftHost(host, host.Get("hostname"), nil))
	}
	hosts, rendezvous := r.Hosts[first:], o.Get("rendezvousIP")
	for _, address := range r.addresses(rendezvous, "rendezvousIP") {
		holder := slices.IndexFunc(hosts, func(h listing.Host) bool { return slices.Contains(h.Addresses, address) })
		switch {
		case holder >= 0 && len(hosts[holder].Roles) == 0:
			hosts[holder].Roles = []string{listing.ControlPlane}
		case holder >= 0:
		case len(hosts) == 0:
			r.addHost(&pb.NodeRecord{Name: address, Roles: []string{listing.ControlPlane}, Addresses: []string{address}, Origin: rendezvous.Origin()})
			r.remark(o.Value, "this agent-config lists no hosts, so only the one at rendezvousIP is known")
		default:
			r.remark(rendezvous, "no host has rendezvousIP %s as a static address, so it is not checked that one holds it", address)
		}
	}
	return nil
}

func (r *reader) openShiftHost(host, name yamlfile.Value, provisioning []netip.Prefix) *pb.NodeRecord {
	record := &pb.NodeRecord{Origin: host.Origin()}
	if role := host.Get("role"); says(role, "master", "control-plane", "worker", "arbiter") {
		record.Roles = addRole(nil, wordOf(role))
	} else if !says(role, "", "auto-assign") {
		r.remark(role, "this role is not master, worker or arbiter, so it is left out")
	}
	addNames(record, r.hostname(name))
	for _, card := range host.Get("interfaces").Items() {
		nicOf(record, card.Get("name").Text(), r.mac(card.Get("macAddress"), record))
	}
	r.nmstate(host.Get("networkConfig"), record, provisioning)
	return record
}

// addOpenShiftHost names a host that gets its name from DHCP by its address, or else its MAC.
func (r *reader) addOpenShiftHost(host yamlfile.Value, record *pb.NodeRecord) {
	names := append([]string{record.Name}, record.Addresses...)
	for _, nic := range record.Nics {
		names = append(names, nic.Mac)
	}
	if record.Name = cmp.Or(names...); record.Name == "" {
		r.remark(host, "this host has no name, static address or MAC address, so it is left out")
		return
	}
	r.addHost(record)
}

// nmstate reads a host's network configuration. Bonds, VLANs and bridges give addresses and no card.
func (r *reader) nmstate(config yamlfile.Value, record *pb.NodeRecord, provisioning []netip.Prefix) {
	if config.Present() && !config.IsMapping() {
		r.remark(config, "networkConfig is not a mapping, so its addresses are left out; remove any | after its key")
	}
	forProvisioning := func(address string) bool {
		return slices.ContainsFunc(provisioning, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr(address)) })
	}
	for _, link := range config.Get("interfaces").Items() {
		if says(link.Get("state"), "down", "absent", "ignore") {
			continue
		}
		var static []string
		for _, family := range []yamlfile.Value{link.Get("ipv4"), link.Get("ipv6")} {
			if isFalse(family.Get("enabled")) {
				continue
			}
			for _, entry := range family.Get("address").Items() {
				for _, address := range r.addresses(entry.Get("ip"), "an address of "+cmp.Or(record.Name, "this host")) {
					// Beside DHCP, whether an address is set depends on the version of nmstate.
					if isTrue(family.Get("dhcp")) || isTrue(family.Get("autoconf")) || forProvisioning(address) {
						record.OtherAddresses = appendNew(record.OtherAddresses, address)
					} else {
						static = append(static, address)
					}
				}
			}
		}
		record.Addresses = appendNew(record.Addresses, static...)

		name := link.Get("name").Text()
		if says(link.Get("type"), "ethernet") || slices.ContainsFunc(record.Nics, func(nic *pb.NicRecord) bool { return nic.Name == name }) {
			if nic := nicOf(record, name, r.mac(link.Get("mac-address"), record)); nic != nil {
				nic.Addresses = appendNew(nic.Addresses, static...)
			}
		}
	}
}
