package ansible

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// wanted are the only variables that are kept, so that no secret ever is.
var wanted = strings.Fields(`
	ip ip6 openshift_ip access_ip access_ip6 openshift_public_ip openshift_hostname kube_override_hostname
	ansible_host ansible_ssh_host ansible_user ansible_ssh_user ansible_port ansible_ssh_port
	ansible_private_key_file ansible_ssh_private_key_file ansible_connection ansible_group_priority

	kube_apiserver_port loadbalancer_apiserver kube_vip_enabled kube_vip_address
	kube_pods_subnet kube_service_addresses kube_pods_subnet_ipv6 kube_service_addresses_ipv6
	enable_dual_stack_networks ipv4_stack ipv6_stack
	api_endpoint api_port apiserver_endpoint rke2_api_ip cluster_cidr service_cidr
	openshift_deployment_type openshift_master_api_port openshift_master_cluster_hostname openshift_master_cluster_vip
	osm_cluster_network_cidr openshift_portal_net`)

// variable is a value as text. The items of a list are joined by commas.
type variable struct {
	text, origin string
	port         string // of a mapping with an address and a port, whose address is the text
	encrypted    bool
}

type variables map[string]variable

func isWanted(name string) bool { return slices.Contains(wanted, strings.ToLower(name)) }

func variablesIn(mapping yamlfile.Value) variables {
	vars := variables{}
	for _, field := range mapping.Fields() {
		if name := field.Key.Text(); isWanted(name) {
			vars[strings.ToLower(name)] = variableOf(field.Value, field.Key.Origin())
		}
	}
	return vars
}

func variableOf(value yamlfile.Value, origin string) variable {
	switch {
	case value.Tag() == "!vault", value.Get("__ansible_vault").Present():
		return variable{origin: origin, encrypted: true}
	case value.Get("__ansible_unsafe").Present():
		return variableOf(value.Get("__ansible_unsafe"), origin)
	case value.Get("address").Present():
		v := variableOf(value.Get("address"), origin)
		v.port = value.Get("port").Text()
		return v
	case value.IsMapping():
		return variable{text: "{{}}", origin: origin} // What YAML makes of a template without quotes.
	}
	var items []string
	for _, item := range value.Items() {
		items = append(items, item.Text())
	}
	return variable{text: strings.Join(items, ","), origin: origin}
}

func (v variable) isTemplate() bool {
	text := v.text + v.port
	return strings.Contains(text, "{{") || strings.Contains(text, "{%")
}

// scope reads the variables of one host, and keeps the first error. No error quotes a value.
type scope struct {
	vars    variables
	unknown map[string]variable // that only Ansible can evaluate; shared by all scopes
	err     error
}

// get returns the first of the named variables that is set. Its text is empty if it cannot be known.
func (s *scope) get(names ...string) (string, variable) {
	for _, name := range names {
		switch v := s.vars[name]; {
		case v.encrypted || v.isTemplate():
			if _, noted := s.unknown[name]; !noted {
				s.unknown[name] = v
			}
			return name, variable{origin: v.origin, encrypted: true}
		case v.text != "":
			return name, v
		}
	}
	return "", variable{}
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

func (s *scope) flag(name string, otherwise bool) bool {
	if text := strings.ToLower(s.vars[name].text); text != "" && !s.vars[name].isTemplate() {
		return slices.Contains([]string{"true", "yes", "on", "1"}, text)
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

// host returns a name or an address.
func (s *scope) host(names ...string) string {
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
