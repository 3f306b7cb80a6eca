// Package kube reads machines, endpoints and ranges from the files of Kubernetes, Cluster API,
// Metal3, kubeadm and OpenShift.
//
// These files hold secrets beside what is wanted. So only named fields are read, and a value that
// cannot be parsed is pointed to and never quoted.
package kube

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/words"
	"github.com/probemesh/probemesh/internal/yamlfile"
)

// Recognises reports whether the documents are in the manner of Kubernetes, whatever their kinds.
func Recognises(documents []yamlfile.Value) bool {
	return slices.ContainsFunc(documents, func(document yamlfile.Value) bool {
		return slices.ContainsFunc(document.Items(), func(v yamlfile.Value) bool {
			return v.Get("apiVersion").IsScalar() || kindOf(v, "") != ""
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
		read := r.readerOf(o)
		if read == nil {
			skipped = appendNew(skipped, o.printableKind())
		} else if err := read(o); err != nil {
			return listing.Listing{}, err
		}
	}
	r.dropHeldVIPs()

	switch {
	case len(r.Hosts)+len(r.Networks)+len(r.VIPs)+len(r.Endpoints)+len(r.ClusterRanges) > 0 || r.APIPort != 0:
		return r.Listing, nil
	case len(r.Remarks) > 0:
		return listing.Listing{}, errors.New(r.Remarks[0] + ", and the file gives nothing else to check")
	case len(skipped) > 0:
		return listing.Listing{}, documents[0].Errorf("nothing here tells of nodes (found %s); %s", words.List(skipped), howToList)
	}
	return listing.Listing{}, documents[0].Errorf("it names no node, endpoint or range; %s", howToList)
}

const howToList = "give the output of `kubectl get nodes -o yaml` (or machines, or baremetalhosts), " +
	"a kubeadm configuration, an install-config or an agent-config"

// readerOf returns nil for an object that says nothing of nodes.
func (r *reader) readerOf(o object) func(object) error {
	switch {
	case o.is("Node", ""):
		return r.node
	case o.is("Machine", "cluster.x-k8s.io", "machine.openshift.io"):
		return r.machine
	case o.is("Cluster", "cluster.x-k8s.io"):
		return r.cluster
	case o.is("BareMetalHost", "metal3.io"), o.is("HardwareData", "metal3.io"):
		return r.bareMetalHost
	case o.is("InitConfiguration", kubeadmGroup):
		return r.initConfiguration
	case o.is("JoinConfiguration", kubeadmGroup):
		return r.joinConfiguration
	case o.is("ClusterConfiguration", kubeadmGroup):
		return r.clusterConfiguration
	case o.is("ConfigMap") && o.Get("data", "ClusterConfiguration").Present():
		return r.kubeadmConfigMap
	case o.is("InstallConfig"):
		return r.installConfig
	case o.is("AgentConfig"):
		return r.agentConfig
	}
	return nil
}

// object is a document or an item of a list.
type object struct {
	yamlfile.Value
	kind string
}

func (o object) name() string { return o.Get("metadata", "name").Text() }

// is reports whether the object has a kind and, where it names its API group, one of the groups.
// Other projects have kinds called Node, Machine and Cluster too.
func (o object) is(kind string, groups ...string) bool {
	if !strings.EqualFold(o.kind, kind) {
		return false
	}
	group, _, named := strings.Cut(strings.ToLower(o.Get("apiVersion").Text()), "/")
	return !named || len(groups) == 0 || slices.Contains(groups, group)
}

var plainKind = regexp.MustCompile(`^[A-Za-z0-9]{1,63}$`)

func (o object) printableKind() string {
	if !plainKind.MatchString(o.kind) {
		return "a document without a kind"
	}
	return o.kind
}

// kindOf returns the kind that a value states, or that its list implies, or that its shape shows.
func kindOf(v yamlfile.Value, implied string) string {
	if kind := cmp.Or(v.Get("kind").Text(), implied); kind != "" {
		return kind
	}
	switch {
	case v.Get("baseDomain").IsScalar():
		return "InstallConfig"
	case v.Get("rendezvousIP").IsScalar():
		return "AgentConfig"
	case v.Get("items").IsList():
		return "List"
	case v.Get("metadata", "name").Text() == "":
		return ""
	case v.Get("status", "hardware").Present(), v.Get("spec", "bootMACAddress").Present():
		return "BareMetalHost"
	case v.Get("spec", "infrastructureRef").Present() && v.Get("spec", "bootstrap").Present(), v.Get("status", "nodeRef").Present():
		return "Machine"
	case v.Get("status", "nodeInfo").Present(), v.Get("status", "addresses").Present():
		return "Node"
	}
	return ""
}

// unpack returns the objects of a document, with lists opened.
func unpack(v yamlfile.Value, implied string) ([]object, error) {
	items := v
	if !v.IsList() {
		if err := checkSeparated(v); err != nil {
			return nil, err
		}
		kind := kindOf(v, implied)
		if !strings.HasSuffix(strings.ToLower(kind), "list") {
			return []object{{v, kind}}, nil
		}
		if token := v.Get("metadata", "continue"); token.Text() != "" {
			return nil, token.Errorf("this is only one page of a longer list; fetch it whole, as `kubectl get` does")
		}
		items, implied = v.Get("items"), kind[:len(kind)-len("List")]
	}
	var objects []object
	for _, item := range items.Items() {
		if item.Get("metadata").Present() && kindOf(item, implied) == "" {
			return nil, item.Errorf("this item has no kind, and its fields do not tell; add one, such as `kind: Node`")
		}
		found, err := unpack(item, implied)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// checkSeparated refuses documents that were run together, of which only the last would be read.
func checkSeparated(v yamlfile.Value) error {
	seen := map[string]bool{}
	for _, field := range v.Fields() {
		switch key := strings.ToLower(field.Key.Text()); key {
		case "apiversion", "kind", "metadata", "items", "hosts":
			if seen[key] {
				return field.Key.Errorf("%s is given twice; if a new document begins here, put a line of --- before it", field.Key.Text())
			}
			seen[key] = true
		}
	}
	return nil
}
