package kube

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

func (r *reader) node(o object) error {
	record, err := r.newRecord(o, "")
	if err != nil {
		return err
	}
	system := o.Get("status", "nodeInfo", "osImage").Text()
	if isWindows(system) {
		r.remark(o.Value, windowsRemark, record.Name)
		return nil
	}
	record.State = pb.NodeState_NODE_STATE_JOINED
	record.Roles = nodeRoles(o.Get("metadata", "labels"))
	record.Zone = o.Get("metadata", "labels", "topology.kubernetes.io/zone").Text()

	// Kubernetes uses the first of each family. A cloud may list more, which belong to pods.
	for _, family := range r.statusAddresses(o, record) {
		if len(family) > 0 {
			record.Addresses = append(record.Addresses, family[0])
		}
	}
	if !o.Get("status", "addresses").Present() {
		r.remark(o.Value, "Node %s has no status.addresses, so it is known by name alone", record.Name)
	}

	annotations := o.Get("metadata", "annotations")
	r.referToHost(record,
		annotations.Get("cluster.x-k8s.io/machine").Text(),
		withoutNamespace(annotations.Get("machine.openshift.io/machine")),
		providedHost(o))
	for _, c := range conditionsOf(o.Get("status")) {
		if c.is("Ready") && c.unmet() {
			record.Trouble = trouble("Node is not ready", c.String())
		}
	}
	r.addHost(record)
	r.Hosts[len(r.Hosts)-1].WithoutSSH = isTalos(system)
	return nil
}

// statusAddresses takes a Node's or a Machine's addresses as ways to recognise it, and returns the
// internal ones by family, for the caller to declare.
func (r *reader) statusAddresses(o object, record *pb.NodeRecord) (internal [2][]string) {
	for _, entry := range o.Get("status", "addresses").Items() {
		kind, value := entry.Get("type"), entry.Get("address")
		switch {
		case says(kind, "InternalIP"):
			for _, address := range r.addresses(value, "an InternalIP of "+record.Name) {
				family := 0
				if strings.Contains(address, ":") {
					family = 1
				}
				internal[family] = appendNew(internal[family], address)
				record.OtherAddresses = appendNew(record.OtherAddresses, address)
			}
		case says(kind, "ExternalIP"):
			record.OtherAddresses = appendNew(record.OtherAddresses, r.addresses(value, "an ExternalIP of "+record.Name)...)
		case says(kind, "Hostname", "InternalDNS"):
			addNames(record, r.distinctive(value.Text()))
		case !says(kind, "ExternalDNS"):
			r.remark(entry, "an address of %s has no known type, such as InternalIP, so it is left out", record.Name)
		}
	}
	return internal
}

func nodeRoles(labels yamlfile.Value) []string {
	var roles []string
	for _, label := range labels.Fields() {
		key := strings.ToLower(label.Key.Text())
		if name, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok && !says(label.Value, "false") {
			roles = addRole(roles, name)
		} else if key == "kubernetes.io/role" {
			roles = addRole(roles, label.Value.Text())
		}
	}
	return withWorker(roles)
}

// withWorker completes a Node's roles, since most installers give a worker no label.
func withWorker(roles []string) []string {
	if !slices.Contains(roles, listing.ControlPlane) && !slices.Contains(roles, listing.Etcd) {
		roles = appendNew(roles, listing.Worker)
	}
	slices.Sort(roles)
	return roles
}

func addRole(roles []string, name string) []string {
	switch name = strings.ToLower(name); name {
	case "":
		return roles
	case "master", "controlplane":
		name = listing.ControlPlane
	case "node", "compute":
		name = listing.Worker
	}
	return appendNew(roles, name)
}

// providedHost returns the BareMetalHost that a provider ID names, as metal3://NAMESPACE/HOST/MACHINE
// or OpenShift's baremetalhost:///NAMESPACE/HOST/UID.
func providedHost(o object) string {
	scheme, rest, _ := strings.Cut(o.Get("spec", "providerID").Text(), "://")
	if parts := strings.Split(strings.TrimPrefix(rest, "/"), "/"); len(parts) >= 2 && (scheme == "metal3" || scheme == "baremetalhost") {
		return parts[1]
	}
	return ""
}

func withoutNamespace(v yamlfile.Value) string { return v.Text()[strings.LastIndex(v.Text(), "/")+1:] }
