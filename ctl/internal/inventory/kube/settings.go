package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	pods     = pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS
	services = pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES

	windowsRemark  = "passed over %s, as a Windows host, on which no agent runs"
	notUnderstood  = "%s bears on the network, and is not understood; add what it needs with -f"
	usualNodePorts = 30000
)

func isTalos(system string) bool   { return strings.HasPrefix(strings.ToLower(system), "talos") }
func isWindows(system string) bool { return strings.HasPrefix(strings.ToLower(system), "windows") }

// installedBy records the installer, and the ranges that it has where no file gives one.
func (r *reader) installedBy(name, profile string, at yamlfile.Value, podRange, serviceRange string) {
	if r.Deployment.Installer.Profile != "" {
		return
	}
	r.byDefault = name + "'s default"
	r.Deployment.Installer = listing.Choice{Profile: profile, Origin: at.Origin()}
	r.Deployment.DefaultRanges = []*pb.ClusterRange{
		{Cidr: podRange, Kind: pods, Origin: r.byDefault}, {Cidr: serviceRange, Kind: services, Origin: r.byDefault},
	}
	r.Learn("installer", name, at.Origin())
}

// podNetwork chooses a profile because of a setting, or by default if that is absent.
func (r *reader) podNetwork(profile string, setting yamlfile.Value) {
	choice := listing.Choice{Profile: profile, Origin: setting.Origin()}
	if setting.Text() == "" {
		choice.Origin, choice.Default = r.byDefault, true
	}
	r.Deployment.PodNetwork = append(r.Deployment.PodNetwork, choice)
}

func (r *reader) unknownPodNetwork(setting yamlfile.Value, why string) {
	r.Deployment.Doubt(r.origin(setting), true, "the pod network's ports are not checked, as %s", why)
}

// unfollowed is for a part of a configuration that may set anything.
func (r *reader) unfollowed(at yamlfile.Value, why string) {
	r.Deployment.Doubt(r.origin(at), false, "%s", why)
}

// needEverywhere asks for ports between all nodes, which no profile has.
func (r *reader) needEverywhere(purpose string, at yamlfile.Value, ports ...string) {
	if !slices.ContainsFunc(r.Deployment.Rules, func(rule *pb.Rule) bool { return rule.GetPurpose() == purpose }) {
		r.Deployment.Rules = append(r.Deployment.Rules, &pb.Rule{
			From: []string{everyNode}, To: []string{everyNode}, Ports: ports, Purpose: purpose,
			Expect: pb.Expectation_EXPECTATION_OPEN, Origin: at.Origin(), FromProfile: true,
		})
	}
}

// movePort follows a setting that changes a port of a family of profiles.
func (r *reader) movePort(family string, usual uint16, setting yamlfile.Value) error {
	if setting.Text() == "" {
		return nil
	}
	number, err := port(setting)
	if number != 0 && number != usual {
		r.Deployment.Moves = append(r.Deployment.Moves, listing.Move{Family: family, From: usual, First: number, Last: number})
		r.Learn("port", fmt.Sprintf("%d for %s's %d", number, family, usual), setting.Origin())
	}
	return err
}

func (r *reader) moveNodePorts(family string, setting yamlfile.Value) error {
	if setting.Text() == "" {
		return nil
	}
	low, high, _ := strings.Cut(setting.Text(), "-")
	first, firstOK := listing.ParsePort(low)
	last, lastOK := listing.ParsePort(high)
	if !firstOK || !lastOK || first > last {
		return setting.Errorf("this is no range of ports; write one such as 30000-32767")
	}
	r.Deployment.Moves = append(r.Deployment.Moves, listing.Move{Family: family, From: usualNodePorts, First: first, Last: last})
	r.Learn("NodePorts", setting.Text(), setting.Origin())
	return nil
}

func (r *reader) learnAPIPort(setting yamlfile.Value) error {
	err := r.setAPIPort(setting)
	if setting.Present() && r.APIPort != 0 {
		r.Learn("API port", strconv.Itoa(int(r.APIPort)), setting.Origin())
	}
	return err
}

// addAPI records where nodes will reach the API.
func (r *reader) addAPI(at yamlfile.Value, what string, usual uint16) {
	known := len(r.Endpoints)
	r.addEndpoint(endpoint{at: at, what: what, address: at.Text(), port: usual, from: everyNode, api: true, ofCluster: true})
	for _, e := range r.Endpoints[known:] {
		r.Learn("API address", strings.TrimPrefix(e.GetUrl(), "tcp://"), e.GetOrigin())
	}
}

// addAPIAtVIPs is for virtual IPs that are there for nothing but the API.
func (r *reader) addAPIAtVIPs(v yamlfile.Value) {
	for _, address := range r.addresses(v, "a virtual IP") {
		r.addEndpoint(endpoint{at: v, address: address, port: cmp.Or(r.APIPort, defaultAPIPort), from: everyNode, api: true, ofCluster: true})
	}
}

func (r *reader) addVIPs(v yamlfile.Value) {
	for _, address := range r.addresses(v, "a virtual IP") {
		r.VIPs, r.NodeVIPs = appendNew(r.VIPs, address), appendNew(r.NodeVIPs, address)
		r.Learn("virtual IP", address, v.Origin())
	}
}

func (r *reader) addExternalEtcd(members yamlfile.Value) {
	for _, member := range members.Items() {
		r.addEndpoint(endpoint{at: member, what: "an etcd endpoint", address: member.Text(), port: etcdClientPort, from: listing.ControlPlane})
	}
}

// isSet tells a setting from the empty values with which tools fill the files that they write.
func isSet(v yamlfile.Value) bool {
	switch {
	case v.IsMapping():
		return slices.ContainsFunc(v.Fields(), func(f yamlfile.Field) bool { return isSet(f.Value) })
	case v.IsList():
		return slices.ContainsFunc(v.Items(), isSet)
	default:
		return v.Text() != "" && v.Text() != "0" && !isFalse(v)
	}
}

// remarkOnSettings names the keys of a mapping that are set and that no check follows. A key may be a dotted path.
func (r *reader) remarkOnSettings(v yamlfile.Value, keys ...string) {
	for _, key := range keys {
		if setting := v.Get(strings.Split(key, ".")...); isSet(setting) {
			r.remark(setting, notUnderstood, key)
		}
	}
}

// reachedAt returns a name or an address to log in at, or "" if the value is absent.
func reachedAt(v yamlfile.Value) (string, error) { return reachedBy(v, v.Text()) }

// reachedBy is reachedAt for a part of a value's text.
func reachedBy(v yamlfile.Value, text string) (string, error) {
	if address, ok := listing.ParseAddress(text); ok {
		return address.String(), nil
	}
	if listing.IsName(text) || text == "" && !v.IsList() && !v.IsMapping() {
		return text, nil
	}
	return "", v.Errorf("this is no host name or address; correct it, or if it is a variable, pipe the file through envsubst into --inventory -")
}

// loginOf reads a mapping with an address, a user and a port.
func (r *reader) loginOf(v, keyFile yamlfile.Value) (login listing.Login, err error) {
	if login.Host, err = reachedAt(v.Get("address")); err != nil {
		return login, err
	}
	if number := v.Get("port"); number.Text() != "" {
		if login.Port, err = port(number); err != nil {
			return login, err
		}
	}
	if login.User = v.Get("user").Text(); strings.ContainsAny(login.User, "${}: \n") {
		r.remark(v.Get("user"), "this is not a user's name, so it is left out; give --ssh-user")
		login.User = ""
	}
	if login.KeyFile = keyFile.Text(); strings.ContainsAny(login.KeyFile, "$\n") || strings.Contains(login.KeyFile, "-----BEGIN") || secret.HasKey(login.KeyFile) {
		r.remark(keyFile, "this is not the name of a file, so it is left out; give --ssh-key")
		login.KeyFile = ""
	}
	return login, nil
}

// routeThrough returns nil if the mapping names no bastion.
func (r *reader) routeThrough(bastion, keyFile yamlfile.Value, usualUser string) (route *listing.Route, err error) {
	login, err := r.loginOf(bastion, keyFile)
	if err == nil && login.Host != "" {
		login.User = cmp.Or(login.User, usualUser)
		route = &listing.Route{Bastion: &login}
		r.Learn("ssh bastion", login.Host, bastion.Origin())
	}
	return route, err
}

// addListed adds a host of an installer's list, which goes by its address if it has no name.
func (r *reader) addListed(host listing.Host, at yamlfile.Value, reach string) error {
	if host.Origin = at.Origin(); listing.IsName(reach) && !listing.IsLocal(reach) {
		host.Name = cmp.Or(host.Name, reach)
	}
	if host.Name = cmp.Or(slices.Concat([]string{host.Name}, host.Addresses, []string{reach}, host.OtherAddresses)...); host.Name == "" {
		return at.Errorf("this host has no name or address; give it one")
	}
	if len(r.Hosts) == listing.MostHosts {
		return at.Errorf("%w", listing.ErrTooManyHosts)
	}
	if earlier, twice := r.listed[strings.ToLower(host.Name)]; twice {
		return at.Errorf("%s is already at %s; if these are two machines, give each its own host name", host.Name, earlier)
	}
	r.listed[strings.ToLower(host.Name)] = host.Origin
	host.AlsoKnownAs(reach)
	r.Hosts = append(r.Hosts, host)
	return nil
}

// finishListed checks the hosts of an installer's list against each other.
func (r *reader) finishListed() (listing.Listing, error) {
	if err := listing.CheckDistinct(r.Hosts); err != nil {
		return listing.Listing{}, err
	}
	listing.DropSharedHints(r.Hosts)
	return r.Listing, nil
}

// checkKeysOnce refuses a repeated key, as a forgotten "- " leaves, since only the last would be read.
func checkKeysOnce(mappings ...yamlfile.Value) error {
	for _, v := range mappings {
		seen := map[string]bool{}
		for _, field := range v.Fields() {
			key := strings.ToLower(field.Key.Text())
			if seen[key] {
				return field.Key.Errorf(`this key is given twice; merge the two, or begin a new host with "- " and a new document with ---`)
			}
			seen[key] = true
		}
	}
	return nil
}
