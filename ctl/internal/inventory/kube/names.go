package kube

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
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

// sharedMarks returns the host names and MACs that several objects of one kind report, such as an
// image's default name or the USB link to a BMC. They would make many machines one.
func sharedMarks(objects []object) map[string]bool {
	shared, owners := map[string]bool{}, map[identity]string{}
	for _, o := range objects {
		names := []string{hardwareOf(o).Get("hostname").Text()}
		for _, nic := range hardwareOf(o).Get("nics").Items() {
			names = append(names, nic.Get("mac").Text())
		}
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

// link is a reference from a Node or a Machine to its BareMetalHost.
type link struct {
	from *pb.NodeRecord
	to   string
}

// referToHost keeps the references as aliases too, for a host that is in another file.
func (r *reader) referToHost(record *pb.NodeRecord, references ...string) {
	addNames(record, references...)
	for _, reference := range references {
		r.links = append(r.links, link{record, reference})
	}
}

// linkToHosts gives each record the name of its host's, since within one file a common alias
// does not unite two records.
func (r *reader) linkToHosts() {
	for _, l := range r.links {
		addNames(l.from, r.hostNames[l.to])
	}
}
