package terraform

import (
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// holding is what the name of an output or a field says that its value is.
type holding int

// Of two in one name, the later counts: "private_ips" holds private addresses.
const (
	anything holding = iota
	addresses
	names
	roles
	users
	publicAddresses
	privateAddresses
	virtualAddresses
	ranges
	unrelated
)

var holdings = map[holding][]string{
	addresses:        strings.Fields("ip ipv4 ipv6 ip4 ip6 v4 v6 address addresse addr"),
	names:            strings.Fields("name hostname fqdn"),
	roles:            strings.Fields("role"),
	users:            strings.Fields("user username"),
	publicAddresses:  strings.Fields("public external floating elastic eip fip"),
	privateAddresses: strings.Fields("private internal"),
	virtualAddresses: strings.Fields("vip virtual"),
	ranges:           strings.Fields("cidr subnet range"),
	unrelated:        strings.Fields("id arn password passwd secret token key cert kubeconfig mac netmask mask command version"),
}

var (
	machineWords = strings.Fields("node instance vm host machine droplet server ec2")
	fillerWords  = strings.Fields("all list map of the k8 kube kubernete k3 k0 rke rke2 talo cluster ssh default primary info detail")
	// otherThings have addresses, and are no nodes whatever else their names say.
	otherThings = strings.Fields("dns ntp nfs db database gateway gw nat lb elb nlb alb balancer loadbalancer haproxy bastion jump jumphost jumpbox " +
		"api apiserver endpoint ingress bmc ipmi nameserver router vpn")

	camelHump = regexp.MustCompile(`([a-z])([A-Z])`)
	wordGap   = regexp.MustCompile(`[^a-z0-9]+`)
)

// label is what the names on the way to a value say of it.
type label struct {
	holds holding
	// subject is the other words, which say whose the value is.
	subject []string
}

func wordsOf(name string) (found []string) {
	name = strings.ToLower(camelHump.ReplaceAllString(name, "${1}_$2"))
	for _, word := range wordGap.Split(name, -1) {
		if word != "dns" {
			word = strings.TrimSuffix(word, "s")
		}
		if word != "" && word != "plane" {
			found = append(found, word)
		}
	}
	return found
}

func holdingOf(word string) holding {
	for h, known := range holdings {
		if slices.Contains(known, word) || slices.Contains(known, word+"s") {
			return h
		}
	}
	return anything
}

// with returns the label of a value that stands under one more name.
func (l label) with(name string) label {
	next := label{subject: slices.Clone(l.subject)}
	for _, word := range wordsOf(name) {
		h := holdingOf(word)
		if next.holds = max(next.holds, h); h == anything && !slices.Contains(fillerWords, word) {
			next.subject = append(next.subject, word)
		}
	}
	if next.holds <= addresses || l.holds == unrelated {
		next.holds = max(next.holds, l.holds)
	}
	return next
}

func (l label) mentions(known ...string) bool {
	return slices.ContainsFunc(l.subject, func(word string) bool { return slices.Contains(known, word) })
}

// ofNodes reports whether the subject is machines of the cluster.
func (l label) ofNodes() bool {
	return !l.mentions(otherThings...) && (len(l.subject) == 0 || l.mentions(machineWords...) || len(l.groups(false)) > 0)
}

// groups returns the subject's words that give a role. Any machine may be called a node or a server.
func (l label) groups(serversLead bool) (groups []string) {
	for _, word := range l.subject {
		word = strings.TrimRight(word, "0123456789")
		if listing.GroupNamed(word).Roles != nil && (!slices.Contains(machineWords, word) || word == "server" && serversLead) {
			groups = append(groups, word)
		}
	}
	return groups
}

// owner is the same for the outputs that tell of the same machines, as "worker_names" and "worker_node_ips" do.
func (l label) owner() string {
	own := slices.DeleteFunc(slices.Clone(l.subject), func(word string) bool { return word != "server" && slices.Contains(machineWords, word) })
	slices.Sort(own)
	return strings.Join(slices.Compact(own), "_")
}

// isField reports whether a key says only what its value is, as "private_ip" does.
func isField(key string) bool {
	l := label{}.with(key)
	return l.holds != anything && l.owner() == ""
}
