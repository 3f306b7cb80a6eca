package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/each"
)

// record is a host as one list has it.
type record struct {
	listing.Host
	list, order int
	proven      []string // those of Unproven that name a host of another list
	machine     *machine
}

// machine is the records that are known to describe one host.
type machine struct {
	records []*record
	lists   map[int]*record // one of its records from each list that has any
}

// clue is something that records may have in common. Those that claim it say that it is the
// machine's own; to the others it is a hint.
type clue struct {
	text            string
	claimed, hinted []*record
}

// machinesOf groups the records of several lists by the machine that they describe.
func machinesOf(lists [][]listing.Host) ([]*machine, error) {
	var records []*record
	for list, hosts := range lists {
		for _, host := range hosts {
			r := &record{Host: host, list: list, order: len(records)}
			r.machine = &machine{[]*record{r}, map[int]*record{list: r}}
			records = append(records, r)
		}
	}

	proveAliases(records)
	identities := cluesOf(records, identitiesOf)
	for _, clue := range identities {
		clue.uniteWithinLists()
	}
	for _, clue := range identities {
		if err := clue.uniteAcrossLists(bothWhole); err != nil {
			return nil, err
		}
	}
	for _, clue := range cluesOf(records, addressesOf) {
		if err := clue.uniteAcrossLists(func(_, _ *record) bool { return true }); err != nil {
			return nil, err
		}
	}

	var machines []*machine
	seen := map[*machine]bool{}
	for _, r := range records {
		if !seen[r.machine] {
			slices.SortFunc(r.machine.records, func(a, b *record) int { return a.order - b.order })
			machines, seen[r.machine] = append(machines, r.machine), true
		}
	}
	return machines, nil
}

func proveAliases(records []*record) {
	named := each.Index(records, func(r *record) string { return strings.ToLower(r.Name) })
	for _, r := range records {
		r.proven = each.Where(r.Unproven, func(word string) bool {
			return slices.ContainsFunc(named[strings.ToLower(word)], func(other *record) bool { return other.list != r.list })
		})
	}
}

func bothAddressed(a, b *record) bool { return len(a.Addresses) > 0 && len(b.Addresses) > 0 }

// bothWhole reports whether each record has addresses or each has cards, unlike a Node and its BareMetalHost.
func bothWhole(a, b *record) bool { return bothAddressed(a, b) || len(a.Nics) > 0 && len(b.Nics) > 0 }

func shareAddress(a, b *record) bool {
	return slices.ContainsFunc(a.Addresses, func(address string) bool { return slices.Contains(b.Addresses, address) })
}

func identitiesOf(r *record) (claims, hints []string) {
	claims = []string{r.Name}
	for _, nic := range r.Nics {
		claims = append(claims, nic.Mac)
	}
	return claims, slices.DeleteFunc(slices.Concat(r.Aliases, r.proven), listing.IsLocal)
}

func addressesOf(r *record) (claims, hints []string) {
	claims, hints = slices.Clone(r.Addresses), slices.Clone(r.OtherAddresses)
	if address, ok := listing.ParseAddress(r.Name); ok {
		claims = append(claims, address.String())
	}
	for _, nic := range r.Nics {
		hints = append(hints, nic.Addresses...)
	}
	return claims, hints
}

func cluesOf(records []*record, of func(*record) (claims, hints []string)) []*clue {
	var clues []*clue
	index := map[string]*clue{}
	find := func(text string) *clue {
		key := strings.ToLower(text)
		if index[key] == nil {
			index[key] = &clue{text: text}
			clues = append(clues, index[key])
		}
		return index[key]
	}
	for _, r := range records {
		claims, hints := of(r)
		for _, text := range listing.Add(nil, claims...) {
			c := find(text)
			c.claimed = append(c.claimed, r)
		}
		for _, text := range listing.Add(nil, hints...) {
			c := find(text)
			c.hinted = append(c.hinted, r)
		}
	}
	return clues
}

// uniteWithinLists unites the records of each list that have the clue, such as a Machine and its
// BareMetalHost. A mere alias does not unite two that each declare their addresses.
func (c *clue) uniteWithinLists() {
	firsts := map[int]*record{}
	for i, r := range slices.Concat(c.claimed, c.hinted) {
		switch first := firsts[r.list]; {
		case first == nil:
			firsts[r.list] = r
		case i < len(c.claimed) || !bothAddressed(first, r) || shareAddress(first, r):
			unite(first.machine, r.machine)
		}
	}
}

// uniteAcrossLists unites the machines that have the clue, leaving out the lists in which several
// have it. It is an error if claims would unite records that one list holds distinct.
func (c *clue) uniteAcrossLists(distinct func(a, b *record) bool) error {
	claimed := soleInTheirList(c.claimed)
	holders := slices.Concat(claimed, soleInTheirList(c.hinted))
	_, isAddress := listing.ParseAddress(c.text)
	if len(claimed) == 0 && isAddress && !sameLogin(holders) {
		return nil // Different hosts may be behind one NAT.
	}
	for i, r := range holders {
		first := holders[0]
		if r.machine == first.machine {
			continue
		}
		switch a, b := listedApart(first.machine, r.machine); {
		case i >= len(claimed) && forwarded(first.Login, r.Login):
		case a == nil && isAddress && first.Login.Host != "" && r.Login.Host != "" && strangers(first, r):
			return fmt.Errorf("%s: %s has the address %s, and so has %s (%s); correct one, or give them one name if they are one machine",
				r.Origin, r.Name, c.text, first.Name, first.Origin)
		case a == nil || !distinct(a, b):
			unite(first.machine, r.machine)
		case i < len(claimed):
			return fmt.Errorf("%s: %s makes one machine of %s (%s) and %s (%s), which are listed as two; correct the record that is out of date",
				r.Origin, c.text, a.Name, a.Origin, b.Name, b.Origin)
		}
	}
	return nil
}

// strangers reports whether two records have names, and nothing in those says that they are one machine.
func strangers(a, b *record) bool {
	labels := func(r *record) (labels []string) {
		for _, name := range slices.Concat([]string{r.Name}, r.Aliases, r.proven) {
			label, _, _ := strings.Cut(strings.ToLower(name), ".")
			labels = append(labels, label)
		}
		return labels
	}
	return listing.IsName(a.Name) && listing.IsName(b.Name) &&
		!slices.ContainsFunc(labels(a), func(label string) bool { return slices.Contains(labels(b), label) })
}

// sameLogin reports whether SSH reaches all the records at one host and port.
func sameLogin(records []*record) bool {
	return !slices.ContainsFunc(records, func(r *record) bool {
		return r.Login.Host == "" || r.Login.Host != records[0].Login.Host || forwarded(r.Login, records[0].Login)
	})
}

// forwarded reports whether two logins go to different ports of one host, and so to different machines.
func forwarded(a, b listing.Login) bool {
	return a.Host != "" && strings.EqualFold(a.Host, b.Host) && sshPort(a) != sshPort(b)
}

func sshPort(login listing.Login) uint16 {
	if login.Port == 0 {
		return 22
	}
	return login.Port
}

func soleInTheirList(records []*record) []*record {
	holder, several := map[int]*machine{}, map[int]bool{}
	for _, r := range records {
		if other := holder[r.list]; other != nil && other != r.machine {
			several[r.list] = true
		}
		holder[r.list] = r.machine
	}
	return slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return several[r.list] })
}

// listedApart returns a record of each machine from a list that has both, if there is one.
func listedApart(m, other *machine) (a, b *record) {
	for _, a := range m.records {
		if b := other.lists[a.list]; b != nil {
			return a, b
		}
	}
	return nil, nil
}

func unite(m, other *machine) {
	if m == other {
		return
	}
	if len(m.records) < len(other.records) {
		m, other = other, m
	}
	for _, r := range other.records {
		r.machine, m.records = m, append(m.records, r)
		if m.lists[r.list] == nil {
			m.lists[r.list] = r
		}
	}
}
