// Package roster says who is who: it matches the records of a spec to agents, and selects nodes by
// name, role and state. It does no I/O.
package roster

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// The selectors that are neither roles nor names.
const (
	All       = "all"
	Candidate = "candidate"
	Joined    = "joined"
	// Declared is the nodes whose state was given, and not guessed from a kubelet.
	Declared = "declared"
)

// Member is a node with all that its records and its agent say of it.
type Member struct {
	*pb.Node
	Records []*pb.NodeRecord
	Roles   []string
	// State is unspecified if neither a record nor an agent tells. Such a node counts as a candidate.
	State pb.NodeState
	// StateGuessed says that only the absence of a kubelet, or nothing at all, tells the state.
	StateGuessed bool
	// Declared is the addresses that it must have.
	Declared []netip.Addr
	// Public is those at which its peers reach it through one-to-one NAT. It holds none of them.
	Public []netip.Addr
	// Zone is empty unless a record gives one.
	Zone string

	position int // in its roster
}

// Joined reports whether the node belongs to the cluster.
func (m *Member) Joined() bool { return m.State == pb.NodeState_NODE_STATE_JOINED }

// Misnamed returns the name of a record that was matched by something else, such as an address.
func (m *Member) Misnamed() (name string, found bool) {
	for _, record := range m.Records {
		if m.GetHost() != nil && len(shortNames([]string{record.GetName()})) > 0 && !strings.EqualFold(record.GetName(), m.GetName()) {
			return record.GetName(), true
		}
	}
	return "", false
}

// Trouble returns what its records give as wrong with it.
func (m *Member) Trouble() string {
	return strings.Join(each.Where(each.Distinct(m.Records, (*pb.NodeRecord).GetTrouble), func(t string) bool { return t != "" }), "; ")
}

// Roster is the nodes of a run.
type Roster struct {
	Members []*Member

	byName map[string]*Member
	byTerm map[string]*Set
}

// New returns the roster of nodes that Match has seen. It fails if one names a record that the spec lacks.
func New(spec *pb.Spec, nodes []*pb.Node) (*Roster, error) {
	r := &Roster{byName: map[string]*Member{}, byTerm: map[string]*Set{}}
	for _, term := range []string{All, Candidate, Joined, Declared} {
		r.byTerm[term] = r.SetOf()
	}
	for _, node := range nodes {
		m := &Member{Node: node, position: len(r.Members)}
		for _, position := range node.GetRecords() {
			if int(position) >= len(spec.GetNodes()) {
				return nil, fmt.Errorf("%s is described by a record that the spec lacks", node.GetName())
			}
			m.Records = append(m.Records, spec.GetNodes()[position])
		}
		r.add(m)
	}
	for _, role := range spec.GetRoles() {
		r.fallBack(role)
	}
	for _, m := range r.Members {
		m.Roles = slices.Compact(slices.Sorted(slices.Values(m.Roles)))
	}
	return r, nil
}

func (r *Roster) add(m *Member) {
	names := []string{m.GetName()}
	m.Roles = each.Map(m.GetHost().GetRoles(), strings.ToLower)
	for _, record := range m.Records {
		names = append(names, recordNames(record)...)
		m.Roles = append(m.Roles, each.Map(record.GetRoles(), strings.ToLower)...)
		m.State, m.Zone = cmp.Or(m.State, record.GetState()), cmp.Or(m.Zone, record.GetZone())
		for _, text := range record.GetAddresses() {
			if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(m.Declared, addr) {
				m.Declared = append(m.Declared, addr)
			}
		}
	}
	m.addPublicAddresses()
	m.StateGuessed = m.State == pb.NodeState_NODE_STATE_UNSPECIFIED && !m.GetHost().GetStateDeclared()
	m.State = cmp.Or(m.State, m.GetHost().GetState())

	r.Members, r.byName[m.GetName()] = append(r.Members, m), m
	for _, term := range slices.Concat(names, m.Roles) {
		if term = strings.ToLower(term); term != Candidate && term != Joined {
			r.label(term, m)
		}
	}
	r.label(All, m)
	if !m.StateGuessed {
		r.label(Declared, m)
	}
	if m.Joined() {
		r.label(Joined, m)
	} else {
		r.label(Candidate, m)
	}
}

// addPublicAddresses takes one that the host holds for a declared address: no NAT stands before it.
func (m *Member) addPublicAddresses() {
	for _, record := range m.Records {
		for _, text := range record.GetPublicAddresses() {
			switch addr, err := netip.ParseAddr(text); {
			case err != nil || slices.Contains(m.Declared, addr) || slices.Contains(m.Public, addr):
			case topology.NewHost(m.GetHost()).LinkOf(addr) != nil:
				m.Declared = append(m.Declared, addr)
			default:
				m.Public = append(m.Public, addr)
			}
		}
	}
}

func (r *Roster) label(term string, m *Member) {
	if r.byTerm[term] == nil {
		r.byTerm[term] = r.SetOf()
	}
	r.byTerm[term].add(blockOf(m))
}

// fallBack gives a role that no node has to the nodes that stand for it.
func (r *Roster) fallBack(role *pb.Role) {
	name := strings.ToLower(role.GetName())
	if r.byTerm[name] == nil {
		r.byTerm[name] = r.SetOf()
	}
	for _, selector := range role.GetOtherwise() {
		if r.byTerm[name].Len() > 0 {
			return
		}
		r.byTerm[name] = r.Select(selector)
		for m := range r.byTerm[name].All() {
			m.Roles = append(m.Roles, name)
		}
	}
}

// Member returns the node with exactly this name, or nil.
func (r *Roster) Member(name string) *Member { return r.byName[name] }

func termsOf(selector string) []string {
	return each.Map(strings.Split(strings.ToLower(selector), "+"), strings.TrimSpace)
}

// Select returns the members that any of the selectors picks.
func (r *Roster) Select(selectors ...string) *Set {
	return Union(each.Map(selectors, r.pick)...)
}

func (r *Roster) pick(selector string) *Set {
	picked := r.byTerm[All]
	for _, term := range termsOf(selector) {
		picked = picked.And(r.byTerm[term])
	}
	return picked
}

// Unknown returns the first word of the selectors that is no name, role or state.
func (r *Roster) Unknown(selectors ...string) (term string, found bool) {
	for _, selector := range selectors {
		for _, term := range termsOf(selector) {
			if r.byTerm[term] == nil {
				return term, true
			}
		}
	}
	return "", false
}

// Terms returns every word that a selector may use, in order.
func (r *Roster) Terms() []string { return slices.Sorted(maps.Keys(r.byTerm)) }

// Roles returns the roles that some node has, in order.
func (r *Roster) Roles() []string {
	var roles []string
	for _, m := range r.Members {
		roles = append(roles, m.Roles...)
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// Names returns the names of a set's members, in the roster's order.
func (r *Roster) Names(set *Set) []string {
	names := make([]string, 0, set.Len())
	for m := range set.All() {
		names = append(names, m.GetName())
	}
	return names
}
