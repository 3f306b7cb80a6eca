// Package terraform reads machines from what `terraform output -json` prints.
//
// Outputs have whatever names and shapes their author chose, so their names are read as words, and a
// remark says what was made of them. A sensitive output is never opened, and of the others only
// addresses, and the names, roles and users beside them, are kept.
package terraform

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// outputsOf also finds the outputs of a state file, and of `terraform show -json`.
func outputsOf(document yamlfile.Value) []yamlfile.Field {
	if !document.Get("terraform_version").IsScalar() {
		return document.Fields()
	}
	return slices.Concat(document.Get("outputs").Fields(), document.Get("values", "outputs").Fields())
}

// Recognises reports whether the documents are Terraform's or OpenTofu's.
func Recognises(documents []yamlfile.Value) bool {
	return len(documents) == 1 && (documents[0].Get("terraform_version").IsScalar() ||
		slices.ContainsFunc(documents[0].Fields(), func(f yamlfile.Field) bool {
			return f.Value.Get("sensitive").IsScalar() && f.Value.Get("type").Present()
		}))
}

// mostValues bounds the values of nodes, which are many if an output is whole resources.
const mostValues = 100 * listing.MostHosts

// reader gathers the listing.
type reader struct {
	listing.Listing
	// used, unused and sensitive are names of outputs.
	used, unused, sensitive []string
}

// Read returns the nodes, virtual addresses and ranges among the outputs.
func Read(documents []yamlfile.Value) (listing.Listing, error) {
	var r reader
	var ofNodes, hidden []value
	for _, output := range outputsOf(documents[0]) {
		name := words.Clean(output.Key.Text())
		top := value{Value: output.Value.Get("value"), label: label{}.with(name), output: name}
		if flag := output.Value.Get("sensitive"); flag.Present() && !strings.EqualFold(flag.Text(), "false") {
			top.Value = output.Key
			r.sensitive, hidden = append(r.sensitive, name), append(hidden, top)
			continue
		}
		top.eachScalar(func(v value) {
			if len(ofNodes) <= mostValues && r.take(v) {
				ofNodes = append(ofNodes, v)
			}
		})
		if len(ofNodes) > mostValues {
			return listing.Listing{}, output.Key.Errorf("the outputs have more values of nodes than the limit of %d; output only each node's name, addresses and role", mostValues)
		}
	}
	if err := r.addMachines(ofNodes); err != nil {
		return listing.Listing{}, err
	}

	file := documents[0].Origin()
	if len(r.unused) > 0 {
		r.Remark(file, "passed over addresses in %s, which nothing shows to be nodes; the name of an output of nodes has a word such as node, master or worker", joinOnce(r.unused))
	}
	if len(r.sensitive) > 0 {
		r.Remark(file, "did not read what is marked sensitive: %s", strings.Join(r.sensitive, ", "))
	}
	if len(r.Hosts) == 0 {
		return listing.Listing{}, documents[0].Errorf("no output gives the addresses of nodes; add some that are not sensitive, with names such as control_plane_ips and worker_ips")
	}
	if err := checkNoneHidden(hidden, ofNodes); err != nil {
		return listing.Listing{}, err
	}
	r.Remark(file, "took the nodes from %s", joinOnce(r.used))
	return r.Listing, listing.CheckDistinct(r.Hosts)
}

func joinOnce(outputs []string) string {
	return strings.Join(listing.AddBy(nil, outputs, strings.ToLower), ", ")
}

// checkNoneHidden refuses to go on without the nodes of a role that only a sensitive output lists.
func checkNoneHidden(sensitive, read []value) error {
	owners := each.Set(each.Map(each.Where(read, value.isAddress), value.owner))
	for _, v := range sensitive {
		lists := slices.Contains([]holding{addresses, publicAddresses, privateAddresses}, v.holds) && v.ofNodes() && len(v.groups(false)) > 0
		if lists && !owners[v.owner()] {
			return v.Errorf("%s is marked sensitive, so its nodes would be left out; output it with nonsensitive()", v.output)
		}
	}
	return nil
}

// addressInText matches an IPv4 address among other words.
var addressInText = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b`)

// take keeps what a value says of the cluster, and reports whether it is about a node instead.
func (r *reader) take(v value) (ofNode bool) {
	address, isAddress := listing.ParseAddress(v.text)
	prefix, err := netip.ParsePrefix(v.text)
	isRange := err == nil && prefix == prefix.Masked() && !prefix.IsSingleIP()
	switch {
	case v.holds == unrelated, v.holds == names && v.item == "" && len(v.subject) == 0: // as "cluster_name"
	case isRange && v.mentions("pod"):
		r.ClusterRanges = append(r.ClusterRanges, &pb.ClusterRange{Cidr: prefix.String(), Kind: pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, Origin: v.Origin()})
	case isRange && v.mentions("service", "svc"):
		r.ClusterRanges = append(r.ClusterRanges, &pb.ClusterRange{Cidr: prefix.String(), Kind: pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, Origin: v.Origin()})
	case isRange, isAddress && !address.IsGlobalUnicast():
	case isAddress && v.holds == virtualAddresses:
		r.VIPs = append(r.VIPs, address.String())
	case !isAddress && !v.inObject && !v.isName() && v.ofNodes() && addressInText.MatchString(v.text):
		r.unused = append(r.unused, v.output)
	case v.ofNodes() && (!(label{}).with(v.name).mentions(otherThings...) || v.with(v.name).mentions("worker", "agent")): // as "worker-db-1"
		return true
	case isAddress && !v.inObject, isAddress && v.name != "" && v.ofNodes():
		r.unused = append(r.unused, strings.TrimSuffix(v.output+"."+words.Clean(v.name), "."))
	case isAddress && !(label{}).with(v.output).ofNodes():
		r.unused = append(r.unused, v.output)
	}
	return false
}

func (r *reader) addMachines(values []value) error {
	machines, err := machinesOf(values)
	if err != nil {
		return err
	}
	// Beside agents, as in K3s and RKE2, servers are the control plane.
	serversLead := slices.ContainsFunc(values, func(v value) bool { return v.mentions("agent", "worker") }) &&
		!slices.ContainsFunc(values, func(v value) bool { return v.mentions("master", "control", "controlplane", "controller", "cp") })
	var outsiders []listing.Host
	user := commonUser(values)
	for _, m := range machines {
		host, isNode := m.host(serversLead)
		if !isNode {
			outsiders = append(outsiders, host)
			continue
		}
		host.Login.User = cmp.Or(host.Login.User, user)
		if r.Hosts = append(r.Hosts, host); len(r.Hosts) > listing.MostHosts {
			return fmt.Errorf("%s: %w", host.Origin, listing.ErrTooManyHosts)
		}
		for _, v := range m {
			r.used = append(r.used, v.output)
		}
	}
	r.PassOver(outsiders, "a bastion or a load balancer")
	return nil
}

// commonUser returns the value of an output such as "ssh_user".
func commonUser(values []value) string {
	for _, v := range values {
		if v.holds == users && v.item == "" && v.owner() == "" && strings.Contains(strings.ToLower(v.output), "ssh") && listing.IsName(v.text) {
			return v.text
		}
	}
	return ""
}
