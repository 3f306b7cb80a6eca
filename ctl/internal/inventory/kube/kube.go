// Package kube reads machines, endpoints and ranges from the files of Kubernetes, Cluster API,
// Metal3, kubeadm, OpenShift, Talos, k0s and RKE1.
//
// These files hold secrets beside what is wanted. So only named fields are read, and a value that
// cannot be parsed is pointed to and never quoted.
package kube

import (
	"errors"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// Recognises reports whether the documents are in the manner of Kubernetes, whatever their kinds.
func Recognises(documents []yamlfile.Value) bool {
	return slices.ContainsFunc(documents, func(document yamlfile.Value) bool {
		return slices.ContainsFunc(document.Items(), func(v yamlfile.Value) bool {
			// A word such as "kind" or "items" alone may be a column or a group of another inventory.
			kind := kindOf(v, "")
			return v.Get("apiVersion").IsScalar() || readerOf(object{v, kind}) != nil ||
				isList(kind) && slices.ContainsFunc(v.Get("items").Items(), yamlfile.Value.IsMapping)
		})
	})
}

// Read returns what the documents of one file say. A machine that several of them describe gets a
// record from each, and these share a name or an alias.
func Read(documents []yamlfile.Value) (listing.Listing, error) {
	if len(documents) == 0 {
		return listing.Listing{}, errors.New("the inventory is empty; " + howToList)
	}
	var objects []object
	for _, document := range documents {
		found, err := unpack(document, "")
		if err != nil {
			return listing.Listing{}, err
		}
		objects = append(objects, found...)
	}
	if len(objects) == 0 {
		return listing.Listing{}, documents[0].Errorf(
			"the list is empty; check the context, namespace (-n or -A) and selector of the kubectl command that wrote it")
	}

	r := newReader(objects)
	var skipped []string
	for _, o := range objects {
		read := readerOf(o)
		if read == nil {
			r.remarkOnUnknownKubeadmKind(o)
			skipped = append(skipped, o.printableKind())
		} else if err := read(r, o); err != nil {
			return listing.Listing{}, err
		}
		if len(r.Hosts) > mostRecords {
			return listing.Listing{}, o.Errorf("%w", listing.ErrTooManyHosts)
		}
	}
	r.DropRepeats()
	r.linkToHosts()
	r.dropHeldVIPs()

	switch {
	case len(r.Hosts)+len(r.Networks)+len(r.VIPs)+len(r.Endpoints)+len(r.ClusterRanges) > 0 || r.APIPort != 0:
		return r.Listing, nil
	case len(r.Remarks) > 0:
		return listing.Listing{}, errors.New(r.Remarks[0] + ", and the file gives nothing else to check")
	case len(skipped) > 0:
		return listing.Listing{}, documents[0].Errorf("nothing here tells of nodes (found %s); %s", words.List(each.Unique(skipped)), howToList)
	}
	return listing.Listing{}, documents[0].Errorf("it names no node, endpoint or range; %s", howToList)
}

// mostRecords lets each host be a Node, a Machine, a BareMetalHost and its HardwareData.
const mostRecords = 4 * listing.MostHosts

const howToList = "give the output of `kubectl get nodes -o yaml` (or machines, or baremetalhosts), " +
	"a kubeadm configuration, an install-config or an agent-config"

// readerOf returns nil for an object that says nothing of nodes.
func readerOf(o object) func(*reader, object) error {
	switch {
	case o.is("Node", ""):
		return (*reader).node
	case o.is("Machine", "cluster.x-k8s.io", "machine.openshift.io"):
		return (*reader).machine
	case o.is("Cluster", "cluster.x-k8s.io"):
		return (*reader).cluster
	case o.is("BareMetalHost", "metal3.io"), o.is("HardwareData", "metal3.io"):
		return (*reader).bareMetalHost
	case o.is("InitConfiguration", kubeadmGroup):
		return (*reader).initConfiguration
	case o.is("JoinConfiguration", kubeadmGroup):
		return (*reader).joinConfiguration
	case o.is("ClusterConfiguration", kubeadmGroup):
		return (*reader).clusterConfiguration
	case o.is("ConfigMap") && o.Get("data", "ClusterConfiguration").Present():
		return (*reader).kubeadmConfigMap
	case o.is("InstallConfig"):
		return (*reader).installConfig
	case o.is("AgentConfig"):
		return (*reader).agentConfig
	}
	return nil
}
