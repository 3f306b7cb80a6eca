package terraform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// machine is the values that describe one host.
type machine []value

func (v value) address() (string, bool) {
	address, ok := listing.ParseAddress(v.text)
	return address.String(), ok
}

func (v value) isAddress() bool {
	_, ok := v.address()
	return ok
}

func (v value) isName() bool { return v.holds == names && listing.IsName(v.text) }

// place is the same for the values of one machine in outputs that run side by side.
func (v value) place() string {
	if v.name != "" {
		return v.item
	}
	return v.owner() + "/" + cmp.Or(v.item, "#0")
}

// machinesOf unites the values that have one place, and then the machines that share an address or a name.
func machinesOf(values []value) ([]machine, error) {
	values = withoutRepeats(values)
	if err := checkAligned(values); err != nil {
		return nil, err
	}
	var machines []machine
	known := map[string]int{}
	for _, group := range each.GroupBy(values, value.place) {
		m := machine(group.Items)
		if !slices.ContainsFunc(m, value.isAddress) {
			continue
		}
		if err := m.checkIsOne(); err != nil {
			return nil, err
		}
		at := len(machines)
		for _, mark := range m.marks() {
			if earlier, ok := known[mark]; ok && !machines[earlier].isOtherThan(m) {
				at = earlier
			}
		}
		if at == len(machines) {
			machines = append(machines, nil)
		}
		machines[at] = append(machines[at], m...)
		for _, mark := range m.marks() {
			known[mark] = at
		}
	}
	return machines, nil
}

// withoutRepeats drops a lone address that a list of the same machines has too, as "master_ip" beside "master_ips".
func withoutRepeats(values []value) []value {
	inLists := map[[2]string]bool{}
	for _, v := range each.Where(values, func(v value) bool { return v.item != "" }) {
		inLists[[2]string{v.owner(), v.text}] = true
	}
	return each.Where(values, func(v value) bool { return v.item != "" || !inLists[[2]string{v.owner(), v.text}] })
}

func (m machine) marks() (marks []string) {
	for _, v := range m {
		if address, ok := v.address(); ok {
			marks = append(marks, address)
		} else if v.isName() {
			marks = append(marks, strings.ToLower(v.text))
		}
		marks = listing.Add(marks, strings.ToLower(v.name))
	}
	return marks
}

// isOtherThan reports whether the two are listed apart or differ in their private addresses, as machines behind one NAT do.
func (m machine) isOtherThan(other machine) bool {
	return slices.ContainsFunc(m, func(a value) bool {
		return slices.ContainsFunc(other, func(b value) bool {
			bothPrivate := a.holds == privateAddresses && b.holds == privateAddresses && a.isAddress() && b.isAddress()
			return a.output == b.output && a.owner() == b.owner() && a.item != b.item ||
				bothPrivate && a.text != b.text && strings.Contains(a.text, ":") == strings.Contains(b.text, ":")
		})
	})
}

// checkAligned refuses lists of the same machines that cannot be paired by position.
func checkAligned(values []value) error {
	listed := each.Where(values, func(v value) bool {
		return v.name == "" && !v.inObject && (v.isAddress() || v.isName() || v.text == "")
	})
	for _, owned := range each.GroupBy(listed, func(v value) string { return v.owner() }) {
		lists := each.GroupBy(owned.Items, func(v value) string { return v.output })
		lists = slices.DeleteFunc(lists, func(list each.Group[string, value]) bool { return len(list.Items) == 1 && list.Items[0].text == "" })
		count := func(list each.Group[string, value]) int { return len(each.Distinct(list.Items, value.place)) }
		counts := each.Map(lists, count)
		for i, list := range lists {
			if first := lists[0]; counts[i] != counts[0] {
				return list.Items[0].Errorf("%s and %s seem to list the same machines, and differ in length; output a map from each node's name to its addresses",
					first.Key, list.Key)
			}
		}
	}
	return nil
}

// checkIsOne refuses what may be several machines: a key with a list of addresses, or a key or a
// position that has another address of the same kind in another output.
func (m machine) checkIsOne() error {
	type slot struct {
		holds holding
		is6   bool
	}
	taken := map[slot]value{}
	for _, v := range each.Where(m, value.isAddress) {
		s := slot{v.holds, strings.Contains(v.text, ":")}
		switch first, ok := taken[s]; {
		case !ok:
			taken[s] = v
		case first.text == v.text:
		case first.output != v.output:
			return v.Errorf("%s and %s have different addresses in one place, which may be one machine or two; output a map from each node's own name to its addresses", first.output, v.output)
		case !v.inObject || first.owner() != v.owner():
			return v.Errorf("%s has several addresses under one key, which may be one machine or several; output one address for each node", v.output)
		}
	}
	return nil
}

// host also reports whether the machine is a node.
func (m machine) host(serversLead bool) (listing.Host, bool) {
	host := listing.Host{NodeRecord: &pb.NodeRecord{Origin: m[0].Origin()}}
	var given, keys, public, plain, groups []string
	for _, v := range m {
		keys, groups = listing.Add(keys, v.name), listing.Add(groups, v.groups(serversLead)...)
		switch address, isAddress := v.address(); {
		case isAddress && v.holds == privateAddresses:
			host.Addresses = listing.Add(host.Addresses, address)
		case isAddress && v.holds == publicAddresses:
			public = append(public, address)
		case isAddress:
			plain = append(plain, address)
		case v.isName():
			given = append(given, v.text)
		case v.holds == roles && listing.IsName(v.text):
			groups = listing.Add(groups, v.text)
		case v.holds == users && v.inObject && listing.IsName(v.text):
			host.Login.User = v.text
		}
	}
	host.Name = slices.Concat(given, keys, host.Addresses, plain, public)[0]
	host.Login.Host = slices.Concat(public, plain, host.Addresses)[0]
	for _, known := range slices.Concat(given, keys, plain, public) {
		host.AlsoKnownAs(known)
	}
	if len(groups) == 0 { // A name such as "master-1" is all that tells.
		groups = label{}.with(host.Name).groups(false)
	}
	return host, host.Join(groups, false)
}
