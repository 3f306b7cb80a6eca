package listing

import (
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Group is what the name of a group, or a role as someone wrote it, says of its hosts.
type Group struct {
	// Roles are those that profiles know, and that the name stands for.
	Roles []string
	State pb.NodeState
	// Outside means that the group's hosts serve a cluster without being its nodes.
	Outside bool
}

var (
	platformPrefix = regexp.MustCompile(`^(kube|k8s|kubernetes|k3s|k0s|rke2|rke|microk8s|talos|openshift|ocp|docker_swarm|swarm|nomad|consul|ceph)_`)
	outsideGroup   = regexp.MustCompile(`^(bastion|jump|jump_?(host|box)|(api_|external_)?(lb|load_?balancer)|haproxy|(api_)?vip)$`)
	underscores    = strings.NewReplacer("-", "_", " ", "_")
	membersSuffix  = regexp.MustCompile(`_(node|host)$`)
	// qualifier matches a word that says which of a role's hosts a group has, and not whose they are.
	qualifier = regexp.MustCompile(`^(additional|extra|other|more|remaining|rest|first|second|primary|secondary|main|init|initial|` +
		`bootstrap|leader|follower|join|joining|backup|standby|ha|cluster|all|prod|production|staging|dev|test|` +
		`gpu|cpu|arm|edge|spot|big|large|small|virtual|physical|linux|east|west|north|south|[a-z]|(dc|az|zone|rack|site|region|arm|amd)[a-z]?\d*|\d+)$`)
)

var usualRoles = map[string][]string{
	"control_plane": {ControlPlane}, "controlplane": {ControlPlane}, "control": {ControlPlane},
	"controller": {ControlPlane}, "master": {ControlPlane}, "cp": {ControlPlane},
	"server": {ControlPlane, "server"},
	"node":   {Worker}, "worker": {Worker}, "compute": {Worker}, "minion": {Worker}, "infra": {Worker},
	"agent": {Worker, "client"},
	"etcd":  {Etcd}, "etcd_server": {Etcd}, "etcd_cluster": {Etcd},
	"mon": {"mon"}, "osd": {"osd"}, "mds": {"mds"}, "mgr": {"mgr"}, "rgw": {"rgw"},
	"manager": {"manager"}, "client": {"client"},
}

// UsualName returns "masters" for a group such as "additional_masters", and "" for any other. The
// masters of "mysql_masters" are another system's.
func UsualName(name string) string {
	if GroupNamed(name).Roles != nil {
		return ""
	}
	parts := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' })
	rest := strings.TrimRight(strings.Join(slices.DeleteFunc(parts, qualifier.MatchString), "_"), "0123456789")
	roles := GroupNamed(rest).Roles
	switch {
	case roles == nil, slices.Contains([]string{"node", "nodes", "server", "servers", "client", "clients"}, rest):
		return "" // Any machine may be called so.
	case slices.Contains(roles, ControlPlane), slices.Contains(roles, Worker), slices.Contains(roles, Etcd):
		return rest
	}
	return ""
}

// GroupNamed interprets a name such as "kube-master", "rke2_agents" or "new_nodes".
func GroupNamed(name string) Group {
	name = underscores.Replace(strings.ToLower(name))
	if name != "mds" {
		name = strings.TrimSuffix(name, "s")
	}
	name, isNew := strings.CutPrefix(name, "new_")
	platform := platformPrefix.FindString(name)
	name = membersSuffix.ReplaceAllString(name[len(platform):], "")

	group := Group{Roles: usualRoles[name], Outside: outsideGroup.MatchString(name)}
	switch {
	case (platform == "nomad_" || platform == "consul_") && len(group.Roles) == 2:
		group.Roles = group.Roles[1:] // Their servers and agents are not those of Kubernetes.
	case platform == "ceph_" && name == "manager":
		group.Roles = usualRoles["mgr"]
	case platform == "ceph_" && name == "monitor":
		group.Roles = usualRoles["mon"]
	}
	switch {
	case name == "candidate", isNew && (group.Roles != nil || name == "host"):
		group.State = pb.NodeState_NODE_STATE_CANDIDATE
	case name == "joined":
		group.State = pb.NodeState_NODE_STATE_JOINED
	}
	return group
}

// Join gives the host the roles and the state of the named groups. It reports whether the host is
// a node, which it is unless it only serves the cluster from outside.
func (h Host) Join(names []string, outside bool) bool {
	inside := false
	for _, name := range names {
		group := GroupNamed(name)
		h.Roles = Add(Add(h.Roles, strings.ToLower(name)), group.Roles...)
		h.State = max(h.State, group.State)
		inside, outside = inside || group.Roles != nil, outside || group.Outside
	}
	return inside || !outside
}
