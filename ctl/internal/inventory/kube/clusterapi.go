package kube

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// machine reads a Machine of Cluster API, or of OpenShift's Machine API, which descends from it.
func (r *reader) machine(o object) error {
	status := o.Get("status")
	node := status.Get("nodeRef", "name").Text()
	record, err := r.newRecord(o, node)
	if err != nil {
		return err
	}
	if o.Get("metadata", "deletionTimestamp").Present() || says(status.Get("phase"), "Deleting", "Deleted") {
		r.remark(o.Value, "Machine %s is being deleted, so it is left out", o.name())
		return nil
	}
	record.Roles = machineRoles(o.Get("metadata", "labels"))
	record.Trouble = machineTrouble(status, node != "")
	switch {
	case node != "":
		record.State = pb.NodeState_NODE_STATE_JOINED
	case says(status.Get("phase"), "Pending", "Provisioning", "Provisioned", "Failed"):
		record.State = pb.NodeState_NODE_STATE_CANDIDATE
	}

	// Metal3 copies the addresses from inspection, so even a sole one may be for provisioning.
	infrastructure := o.Get("spec", "infrastructureRef")
	host := cmp.Or(providedHost(o), withoutNamespace(o.Get("metadata", "annotations", "metal3.io/BareMetalHost")))
	metal3 := says(infrastructure.Get("kind"), "Metal3Machine")
	for _, family := range r.statusAddresses(o, record) {
		if len(family) == 1 && !metal3 && host == "" {
			record.Addresses = append(record.Addresses, family[0])
		}
	}
	if own := slices.DeleteFunc(slices.Clone(record.OtherAddresses), onDefaultProvisioningNetwork); len(own) > 0 && (metal3 || host != "") {
		record.OtherAddresses = own
	}
	r.referToHost(record, host)
	if metal3 {
		r.referToHost(record, infrastructure.Get("name").Text()) // the BareMetalHost's consumerRef
	}
	r.addHost(record)
	return nil
}

// onDefaultProvisioningNetwork knows the range that Metal3 and OpenShift provision on unless told otherwise.
func onDefaultProvisioningNetwork(text string) bool {
	address, _ := listing.ParseAddress(text)
	return netip.MustParsePrefix("172.22.0.0/24").Contains(address)
}

func machineRoles(labels yamlfile.Value) []string {
	// The label counts by being there, and its value is usually empty.
	if labels.Get("cluster.x-k8s.io/control-plane").Tag() != "" || says(labels.Get("machine.openshift.io/cluster-api-machine-role"), "master") {
		return []string{listing.ControlPlane}
	}
	if labels.Get("cluster.x-k8s.io/etcd-cluster").Present() {
		return []string{listing.Etcd}
	}
	return nodeRoles(labels)
}

// The conditions that are true of a sound Machine, with causes before their effects. Others, such
// as Paused and Deleting, are false when all is well.
var (
	provisioningConditions = []string{"BootstrapReady", "BootstrapConfigReady", "InfrastructureReady", "InstanceExists"}
	nodeConditions         = []string{"NodeReady", "NodeHealthy", "HealthCheckSucceeded", "Ready"}
)

func machineTrouble(status yamlfile.Value, joined bool) string {
	// Each version of the API keeps the other's fields in a section of their own.
	old := status.Get("deprecated", "v1beta1")
	reason := cmp.Or(
		fault(status.Get("failureReason"), status.Get("failureMessage")),
		fault(old.Get("failureReason"), old.Get("failureMessage")),
		fault(status.Get("errorReason"), status.Get("errorMessage")),
		firstFault(conditionsOf(status, old, status.Get("v1beta2")), joined))
	phase := status.Get("phase")
	switch {
	case reason == "" && !says(phase, "Pending", "Provisioning", "Failed", "Unknown"):
		return ""
	case phase.Text() == "":
		return trouble("Machine is not ready", reason)
	}
	return trouble("Machine is in phase "+phase.Text(), reason)
}

func firstFault(conditions []condition, joined bool) string {
	grave := func(c condition) bool { return says(c.Get("severity"), "Error", "Warning") }
	var faults []condition
	for _, kind := range slices.Concat(provisioningConditions, nodeConditions) {
		for _, c := range conditions {
			// That a candidate has no healthy Node yet is no fault.
			if c.is(kind) && c.unmet() && (joined || grave(c) || c.is(provisioningConditions...)) {
				faults = append(faults, c)
			}
		}
	}
	if len(faults) == 0 {
		return ""
	}
	return faults[max(0, slices.IndexFunc(faults, grave))].String()
}

func (r *reader) cluster(o object) error {
	network, api := o.Get("spec", "clusterNetwork"), o.Get("spec", "controlPlaneEndpoint")
	r.addRanges(network.Get("pods", "cidrBlocks"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "an item of pods.cidrBlocks")
	r.addRanges(network.Get("services", "cidrBlocks"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "an item of services.cidrBlocks")
	number, err := port(api.Get("port"))
	if err != nil {
		return err
	}
	r.addEndpoint(endpoint{
		at: api.Get("host"), what: "controlPlaneEndpoint", address: api.Get("host").Text(), port: cmp.Or(number, defaultAPIPort),
		from: everyNode, api: true, ofCluster: true, floats: true,
	})
	return r.setAPIPort(network.Get("apiServerPort"))
}
