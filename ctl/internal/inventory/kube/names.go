package kube

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/yamlfile"
)

// addNames gives a record its name if it has none yet, and after that aliases.
func addNames(record *pb.NodeRecord, names ...string) {
	for _, name := range names {
		switch {
		case name == "", isLocalhost(name), name == record.Name:
		case record.Name == "":
			record.Name = name
		default:
			record.Aliases = appendNew(record.Aliases, name)
		}
	}
}

func isLocalhost(name string) bool {
	label, _, _ := strings.Cut(strings.ToLower(name), ".")
	return strings.TrimRight(label, "46") == "localhost"
}

// newRecord starts the record of an object, named by the likelier name if there is one.
func (r *reader) newRecord(o object, likelier string) (*pb.NodeRecord, error) {
	if o.name() == "" {
		return nil, o.Errorf("this %s has no metadata.name; give it one", o.kind)
	}
	// Records are merged by name, so namesakes would pass as one machine.
	key, namespace := identity{o.kind, o.name()}, o.Get("metadata", "namespace").Text()
	if earlier := r.namespaces[key]; earlier != "" && namespace != "" && earlier != namespace {
		return nil, o.Errorf("two namespaces have a %s named %q; list one namespace, with kubectl's -n", o.kind, o.name())
	}
	r.namespaces[key] = namespace

	record := &pb.NodeRecord{Origin: o.Origin()}
	addNames(record, likelier, o.name())
	record.Name = cmp.Or(record.Name, o.name())
	return record, nil
}

// identity tells objects apart within a namespace.
type identity struct{ kind, name string }

// sharedHostnames returns the host names that several objects of one kind report, such as the
// default of an image or the placeholder in a redacted file. They would make many machines one.
func sharedHostnames(objects []object) map[string]bool {
	shared, owners := map[string]bool{}, map[identity]string{}
	for _, o := range objects {
		names := []string{hardwareOf(o).Get("hostname").Text()}
		for _, entry := range o.Get("status", "addresses").Items() {
			if says(entry.Get("type"), "Hostname", "InternalDNS") {
				names = append(names, entry.Get("address").Text())
			}
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "" }) {
			key := identity{o.kind, strings.ToLower(name)}
			if owner, taken := owners[key]; taken && owner != o.name() {
				shared[key.name] = true
			}
			owners[key] = o.name()
		}
	}
	return shared
}

// distinctive returns a host name if it can tell a machine from the others, and else "".
func (r *reader) distinctive(hostname string) string {
	if name := strings.ToLower(hostname); r.shared[name] || !dnsName.MatchString(name) {
		return ""
	}
	return hostname
}

// hostname returns a name that a person wrote, unless it is a template that was never filled in.
func (r *reader) hostname(v yamlfile.Value) string {
	if v.Present() && (!v.IsScalar() || strings.ContainsAny(v.Text(), "{}<>$ \n")) {
		r.remark(v, "this is not a host name, so it is left out")
		return ""
	}
	return v.Text()
}
