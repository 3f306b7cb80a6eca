package ansible

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

const firstNodePort = 30000

var (
	// networkSetting matches the names of settings that change what the hosts send each other.
	networkSetting = regexp.MustCompile(`port$|mtu|iface|interface|auto_method|bgp|encrypt|wireguard|tunnel|routing_mode|extra_(args|values|vars)`)
	localSetting   = regexp.MustCompile(`health|metrics|prometheus|scrape|support$|report$|export$|packages|repo$`)
	// podSetting matches those that choose the pod network or its ports.
	podSetting = regexp.MustCompile(`^(calico|cilium|flannel|typha|kube_network_plugin|(rke2_)?cni$)`)
)

// installer works out what a playbook would build, from the variables of the first control plane node.
type installer struct {
	*scope
	*listing.Listing
	// name is what people call the playbook.
	name string
	// groups is those whose hosts it installs.
	groups []string
	// prefixes is how the names of the settings that are in force begin.
	prefixes []string
	// serverOptions is the variables that hold the options of K3s's or RKE2's servers.
	serverOptions []string
}

// readInstaller recognises a playbook by its groups and variables.
func (inv *inventory) readInstaller() error {
	first := slices.IndexFunc(inv.result.Hosts, func(h listing.Host) bool { return slices.Contains(h.Roles, listing.ControlPlane) })
	if first < 0 {
		return nil
	}
	s := &scope{inv: inv, host: inv.hosts[strings.ToLower(inv.result.Hosts[first].Name)], asked: map[string]bool{}}
	in := &installer{scope: s, Listing: &inv.result}
	rke2 := in.sign([]string{"rke2_cluster", "rke2_servers"}, "rke2_version", "rke2_install_version", "rke2_cni", "rke2_api_ip", "rke2_ha_mode", "rke2_token")
	k3s := in.sign([]string{"k3s_cluster", "k3s_server", "k3s_servers"}, "k3s_version", "k3s_release_version")
	switch {
	case inv.kubespray:
		in.readKubespray()
	case rke2 != "" && k3s == "":
		in.readRKE2(rke2)
	case k3s != "" && rke2 == "":
		in.readK3s(k3s)
	default:
		return nil
	}
	in.doubtTheUnread()
	in.findBystanders()
	in.remarkOnDifferences()
	in.remarkOnTheRest()
	in.remarkOnPlaybookVariables()
	return s.err
}

// sign returns the origin of the first of some groups and variables that is there, or "".
func (in *installer) sign(groups []string, names ...string) string {
	if g := in.inv.filled(groups...); g != nil {
		return g.origin
	}
	for _, name := range names {
		if v, found := in.host.lookup(name); found {
			return v.origin
		}
	}
	return ""
}

func (in *installer) is(name, profile, origin string) {
	in.name, in.Deployment.Installer = name, listing.Choice{Profile: profile, Origin: origin}
	in.Learn("installer", name, origin)
}

func (in *installer) byDefault() string { return in.name + "'s default" }

// choice returns a setting in lower case, or the playbook's default with no origin. Its text is empty
// if it cannot be known.
func (in *installer) choice(name, otherwise string) variable {
	_, v := in.get(name)
	if v.text == "" && !v.opaque {
		return variable{text: otherwise}
	}
	v.text = strings.ToLower(v.text)
	return v
}

// enabled returns the origin of a setting that is on, or "".
func (in *installer) enabled(name string) string {
	if _, v := in.get(name); isTrue(v.text) {
		return v.origin
	}
	return ""
}

// use adds profiles to the pod network. With no origin, they are the playbook's default.
func (in *installer) use(origin string, profiles ...string) {
	for _, profile := range profiles {
		in.Deployment.PodNetwork = append(in.Deployment.PodNetwork, listing.Choice{Profile: profile, Origin: cmp.Or(origin, in.byDefault()), Default: origin == ""})
	}
}

var plainWord = regexp.MustCompile(`^[a-z][a-z_,-]{1,24}$`)

// unsupported says that a setting chooses a pod network of which no profile knows.
func (in *installer) unsupported(name string, v variable) {
	if plainWord.MatchString(v.text) {
		name += " " + v.text
	}
	if !v.opaque { // That has its own doubt.
		in.Deployment.Doubt(v.origin, true, "the pod network's ports are not checked, as no profile is known for %s", name)
	}
}

// move records a setting that changes the usual port of a family of profiles.
func (in *installer) move(name, family string, usual uint16) {
	if _, v := in.get(name); v.text != "0" { // Zero asks for the default.
		if port := in.port(name); port != 0 && port != usual {
			in.Deployment.Moves = append(in.Deployment.Moves, listing.Move{Family: family, From: usual, First: port, Last: port})
			in.Learn("port", fmt.Sprintf("%d for %s's %d", port, family, usual), v.origin)
		}
	}
}

func (in *installer) moveNodePorts(name string, v variable) {
	if v.text == "" {
		return
	}
	low, high, _ := strings.Cut(v.text, "-")
	first, firstOK := listing.ParsePort(low)
	last, lastOK := listing.ParsePort(high)
	if !firstOK || !lastOK || first > last {
		in.refuse(name, v, "a range of ports such as 30000-32767")
		return
	}
	in.Deployment.Moves = append(in.Deployment.Moves, listing.Move{From: firstNodePort, First: first, Last: last})
	in.Learn("NodePorts", v.text, v.origin)
}

func (in *installer) needEtcd(origin, purpose, port string, from ...string) {
	in.Deployment.Rules = append(in.Deployment.Rules, &pb.Rule{From: from, To: []string{listing.Etcd}, Ports: []string{port}, Purpose: purpose, Origin: origin, FromProfile: true})
}

// defaultRange is for a range that none of the named settings gives.
func (in *installer) defaultRange(kind pb.ClusterRangeKind, cidr string, names ...string) {
	if !in.has(names...) {
		in.Deployment.DefaultRanges = append(in.Deployment.DefaultRanges,
			&pb.ClusterRange{Cidr: netip.MustParsePrefix(cidr).Masked().String(), Kind: kind, Origin: in.byDefault()})
	}
}

// decidesPorts reports whether what is checked depends on a setting. The ranges only add warnings.
func (in *installer) decidesPorts(path string) bool {
	name, _, _ := strings.Cut(path, ".")
	return in.asked[name] && !strings.HasSuffix(name, "cidr") ||
		slices.Contains(slices.Concat(apiPortNames, []string{"loadbalancer_apiserver"}, in.serverOptions), name)
}

func (in *installer) doubtTheUnread() {
	for _, name := range slices.Sorted(maps.Keys(in.inv.unknown)) {
		if in.decidesPorts(name) {
			in.Deployment.Doubt(in.inv.unknown[name].origin, podSetting.MatchString(name), unreadRemark, name)
			delete(in.inv.unknown, name)
		}
	}
}

func (in *installer) findBystanders() {
	groups := slices.Concat(in.groups, []string{listing.ControlPlane, listing.Worker, listing.Etcd})
	for _, h := range in.Hosts {
		meant := h.State != pb.NodeState_NODE_STATE_UNSPECIFIED || slices.ContainsFunc(h.Roles, controlWord.MatchString)
		if !meant && !slices.ContainsFunc(h.Roles, func(role string) bool { return slices.Contains(groups, role) }) {
			in.Deployment.Bystanders = append(in.Deployment.Bystanders, h.Name)
		}
	}
}

// remarkOnDifferences names the settings of the whole cluster that some node has otherwise.
func (in *installer) remarkOnDifferences() {
	for _, name := range slices.Sorted(maps.Keys(in.asked)) {
		taken, _ := in.host.lookup(name)
		for _, node := range in.Hosts {
			if v, found := in.inv.hosts[strings.ToLower(node.Name)].lookup(name); found && v.text != taken.text {
				in.Remark(v.origin, "%s has another %s than %s, whose value is taken for the whole cluster; make them agree", node.Name, name, in.host.name)
				break
			}
		}
	}
}

// remarkOnTheRest names the settings that bear on the network, and that nothing has read.
func (in *installer) remarkOnTheRest() {
	var names []string
	for _, layer := range in.host.layers {
		names = slices.AppendSeq(names, maps.Keys(layer))
	}
	slices.Sort(names)
	for _, name := range each.Unique(names) {
		inForce := slices.ContainsFunc(in.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if inForce && !in.asked[name] && networkSetting.MatchString(name) && !localSetting.MatchString(name) {
			in.notChecked(name)
		}
	}
}

// remarkOnPlaybookVariables names the group_vars above the inventory's folder. They count only for a
// playbook that lies beside them, and which one is run cannot be known.
func (in *installer) remarkOnPlaybookVariables() {
	above := filepath.Join(in.inv.dir, "..", "group_vars")
	if _, err := os.Stat(above); err != nil || in.inv.dir == "" {
		return
	}
	in.Remark(above, "passed over, as it is not beside the inventory; if the playbook takes network settings from it, move them there")
	for _, g := range in.host.groups {
		there := member{name: g.name, beside: variables{}}
		if newInventory().readVariablesOf([]*member{&there}, above) != nil {
			continue // No playbook could run with it.
		}
		for _, name := range each.Where(slices.Sorted(maps.Keys(there.beside)), in.decidesPorts) {
			if v := there.beside[name]; v.flat().text != in.value(name).flat().text || v.fields != nil {
				in.Deployment.Doubt(v.origin, podSetting.MatchString(name), "%s is not read, as only a playbook that lies beside this folder takes it; move it beside the inventory", name)
			}
		}
	}
}

// notChecked remarks on those of some settings that are on.
func (in *installer) notChecked(names ...string) {
	for _, name := range names {
		in.remarkIfOn(name, in.value(name))
	}
}

func (in *installer) remarkIfOn(name string, v variable) {
	off := slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(v.text))
	if on := !off || v.opaque || len(v.items)+len(v.fields) > 0; on && !in.inv.taken["remark "+name] {
		in.inv.taken["remark "+name] = true // Each host may have its own value.
		in.Remark(v.origin, "%s bears on the network, and the check takes no account of it; add what it needs to a spec", name)
	}
}
