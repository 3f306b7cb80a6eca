package specmerge

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec"
)

var (
	podNetworks = []string{"calico", "cilium", "flannel", "kube-router"}
	// kubeadmBased is the installers whose etcd hosts need run no kubelet.
	kubeadmBased = []string{"kubeadm", "kubespray"}
)

func familyOf(profile string) string {
	if slices.Contains(podNetworks, profile) {
		return profile
	}
	family, _, _ := strings.Cut(profile, "-")
	return family
}

// profileOf returns the family of the profile that a rule or a role comes from, or "".
func profileOf(origin string) string {
	if name, found := strings.CutPrefix(origin, "profile "); found {
		return familyOf(name)
	}
	return ""
}

// deploy adds to a spec what the installer's files call for, where the user has not said otherwise.
// narrowed means that the user has asked for certain ports.
func deploy(s *pb.Spec, listed *listing.Listing, narrowed bool) error {
	d := listed.Deployment
	if d.Installer.Profile == "" {
		return nil
	}
	ownRules := slices.ContainsFunc(s.GetRules(), func(r *pb.Rule) bool { return !r.GetFromProfile() })
	named := slices.Clone(s.GetProfiles())
	for _, choice := range chosen(s, d, narrowed || ownRules) {
		if !slices.Contains(s.GetProfiles(), choice.Profile) {
			listed.Learn("profile", choice.Profile, choice.Origin)
		}
		if err := spec.Include(s, choice.Profile); err != nil {
			return err
		}
	}
	if !narrowed || len(s.GetProfiles()) > 0 { // Whoever names ports expects no others.
		remarkOnUnchosen(s, listed)
		weighDoubts(s, listed, named)
	}
	if !slices.Contains(s.GetProfiles(), d.Installer.Profile) {
		return nil
	}

	s.Rules = append(s.Rules, d.Rules...)
	for _, r := range d.DefaultRanges {
		if !slices.ContainsFunc(slices.Concat(s.GetClusterRanges(), listed.ClusterRanges), func(other *pb.ClusterRange) bool {
			return other.GetKind() == r.GetKind() && strings.Contains(other.GetCidr(), ":") == strings.Contains(r.GetCidr(), ":")
		}) {
			listed.ClusterRanges = append(listed.ClusterRanges, r)
		}
	}
	if !narrowed && !ownRules && len(s.GetNetworks()) == 0 && !slices.ContainsFunc(s.GetProfiles(), func(name string) bool { return !ofCluster(name, d) }) {
		dropBystanders(s, listed)
	}
	return nil
}

func ofCluster(profile string, d listing.Deployment) bool {
	family := familyOf(profile)
	return family == familyOf(d.Installer.Profile) || slices.Contains(podNetworks, family) || family == "metallb"
}

// chosen returns the profiles that fill what the user's own leave open.
func chosen(s *pb.Spec, d listing.Deployment, ownPorts bool) []listing.Choice {
	named := s.GetProfiles()
	switch {
	case len(named) == 0 && ownPorts:
		return nil
	case slices.ContainsFunc(named, func(name string) bool { return !ofCluster(name, d) }):
		return nil // They check something else.
	}
	choices := []listing.Choice{d.Installer}
	if !hasPodNetwork(named, d) {
		choices = append(choices, d.PodNetwork...)
	}
	choices = append(choices, d.AddOns...)
	if slices.Contains(named, d.Installer.Profile) { // The plug-in may be given to the playbook in another way.
		return each.Where(choices, func(c listing.Choice) bool { return !c.Default })
	}
	return choices
}

func hasPodNetwork(named []string, d listing.Deployment) bool {
	return slices.ContainsFunc(named, func(name string) bool { return name != d.Installer.Profile && name != "metallb" })
}

// weighDoubts keeps a run from passing on profiles that may be the wrong ones. Whoever names the
// installer's profile has chosen what to check, and is only told.
func weighDoubts(s *pb.Spec, listed *listing.Listing, named []string) {
	d := listed.Deployment
	taken := slices.Contains(s.GetProfiles(), d.Installer.Profile) &&
		!slices.ContainsFunc(named, func(name string) bool { return familyOf(name) == familyOf(d.Installer.Profile) })
	for _, doubt := range d.Doubts {
		switch {
		case doubt.OfPodNetwork && hasPodNetwork(named, d):
		case taken:
			s.Doubts = append(s.Doubts, doubt.Remark)
		default:
			listed.Remarks = append(listed.Remarks, doubt.Remark)
		}
	}
}

// remarkOnUnchosen names the profiles that the files call for and that are not checked.
func remarkOnUnchosen(s *pb.Spec, listed *listing.Listing) {
	d := listed.Deployment
	choices := slices.Concat(d.PodNetwork, d.AddOns)
	if len(s.GetProfiles()) == 0 {
		choices = slices.Insert(choices, 0, d.Installer)
	}
	left := each.Where(choices, func(c listing.Choice) bool {
		return !slices.Contains(s.GetProfiles(), c.Profile) && (!c.Default || len(s.GetProfiles()) == 0)
	})
	if len(left) > 0 {
		names := each.Distinct(left, func(c listing.Choice) string { return c.Profile })
		listed.Remark(left[0].Origin, "this calls for --profile %s, which is not checked since other profiles, ports or rules were given", strings.Join(names, ","))
	}
}

func dropBystanders(s *pb.Spec, listed *listing.Listing) {
	bystanders := each.Set(listed.Deployment.Bystanders)
	for _, record := range s.GetNodes() {
		delete(bystanders, record.GetName())
	}
	isBystander := func(h listing.Host) bool {
		return bystanders[h.Name] && h.State == pb.NodeState_NODE_STATE_UNSPECIFIED && !hasRole(h.NodeRecord, listing.ControlPlane, listing.Worker, listing.Etcd)
	}
	if dropped := each.Where(listed.Hosts, isBystander); len(dropped) > 0 {
		names := each.Map(dropped, func(h listing.Host) string { return h.Name })
		listed.Remark(dropped[0].Origin, "passed over %s, as in none of the groups that the installer makes nodes of", words.List(names))
		listed.Hosts = slices.DeleteFunc(listed.Hosts, isBystander)
	}
}

func hasRole(record *pb.NodeRecord, roles ...string) bool {
	return slices.ContainsFunc(record.GetRoles(), func(role string) bool { return slices.Contains(roles, role) })
}

// movePorts changes the profiles' ports as the installer's settings do.
func movePorts(s *pb.Spec, d listing.Deployment) {
	for _, rule := range s.GetRules() {
		family := profileOf(rule.GetOrigin())
		for i, text := range rule.GetPorts() {
			r, err := port.Parse(text)
			at := slices.IndexFunc(d.Moves, func(m listing.Move) bool { return m.From == r.First && strings.HasPrefix(family, m.Family) })
			if err == nil && at >= 0 && rule.GetFromProfile() {
				r.First, r.Last = d.Moves[at].First, d.Moves[at].Last
				rule.Ports[i] = r.String()
			}
		}
	}
}

// narrowCalico keeps its tunnels and its BGP to the paths on which the installer's settings use them.
func narrowCalico(s *pb.Spec, d listing.Deployment) {
	for _, rule := range each.Where(s.GetRules(), (*pb.Rule).GetFromProfile) {
		profile := strings.TrimPrefix(rule.GetOrigin(), "profile ")
		rule.AcrossSubnets = slices.Contains(d.CrossSubnet, profile)
		if profile == "calico-bgp" && d.Reflectors != "" {
			back := proto.CloneOf(rule)
			rule.To, back.From = []string{d.Reflectors}, []string{d.Reflectors}
			s.Rules = append(s.Rules, back)
		}
	}
}

// spareEtcdHosts keeps the ports of the kubelet and the API from hosts that run only etcd. The plan
// then keeps those of the pod network from them too.
func spareEtcdHosts(s *pb.Spec) {
	if !slices.ContainsFunc(s.GetProfiles(), func(name string) bool { return slices.Contains(kubeadmBased, name) }) {
		return
	}
	hasWorkers := slices.ContainsFunc(s.GetNodes(), func(r *pb.NodeRecord) bool { return hasRole(r, listing.Worker) })
	nodes, spared := []string{listing.ControlPlane, listing.Worker}, false
	for _, record := range each.Where(s.GetNodes(), func(r *pb.NodeRecord) bool { return !hasRole(r, listing.ControlPlane, listing.Worker) }) {
		// Where no group is known to be the workers', any other may be.
		onlyEtcd := hasWorkers || !slices.ContainsFunc(record.GetRoles(), func(role string) bool { return !strings.Contains(role, listing.Etcd) })
		if hasRole(record, listing.Etcd) && onlyEtcd && !hasRole(record, "calico_rr", "calico-rr") {
			spared = true
		} else {
			nodes = append(nodes, record.GetName())
		}
	}
	if !spared {
		return
	}
	narrow := func(origin string, selectors *[]string) {
		if slices.Equal(*selectors, []string{"all"}) && slices.Contains(kubeadmBased, profileOf(origin)) {
			*selectors = slices.Clone(nodes)
		}
	}
	for _, rule := range s.GetRules() {
		narrow(rule.GetOrigin(), &rule.From)
		narrow(rule.GetOrigin(), &rule.To)
	}
	for _, role := range s.GetRoles() {
		// Only the first selector that picks any counts here, so nodes that have no role cannot be listed.
		if role.GetName() == listing.Worker && len(nodes) == 2 {
			narrow(role.GetOrigin(), &role.Otherwise)
		}
	}
	for _, endpoint := range each.Where(s.GetEndpoints(), (*pb.ExternalEndpoint).GetOfCluster) {
		if slices.Equal(endpoint.GetFrom(), []string{"all"}) {
			endpoint.From = slices.Clone(nodes)
		}
	}
}

// learnRanges adds the cluster's ranges to what the readers have recorded.
func learnRanges(listed *listing.Listing) {
	for _, r := range listed.ClusterRanges {
		subject := "pod range"
		if r.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES {
			subject = "service range"
		}
		listed.Learn(subject, r.GetCidr(), r.GetOrigin())
	}
}
