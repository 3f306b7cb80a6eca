package rules

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The bounds of what is read. The kernel lists in pieces, and for each piece goes through all that
// came before it, so a list takes time by the square of its length. Where it tells a length beforehand,
// a list that is too long is not waited for.
const (
	mostParts   = 300_000 // Chains, sets and named objects.
	mostInChain = 100_000
	mostHeld    = 500_000 // Rules and elements of sets.
)

// The ways in which a ruleset defeats a Reader.
var (
	ErrChanged  = errors.New("the ruleset has changed")
	ErrTooLarge = errors.New("the ruleset is too large")
)

// Reader reads one generation of nftables. It asks for a chain's rules, and for the sets that they
// use, only when they are first wanted: kube-proxy has thousands of chains, and a packet meets a few.
//
// So what it has given counts only once Verify has passed.
type Reader struct {
	kernel     Kernel
	ipSets     IPSets
	generation uint32
	scopes     []*scope
	dormant    int // How many tables are.
	held       int
	unverified bool
	err        error // The first.
}

// NewReader lists the tables and their base chains. A kernel without nftables has none.
func NewReader(kernel Kernel, ipSets IPSets) (*Reader, error) {
	r := &Reader{kernel: kernel, ipSets: ipSets}
	var err error
	switch r.generation, err = generation(kernel); {
	case errors.Is(err, unix.EPERM):
		return nil, fmt.Errorf("CAP_NET_ADMIN is needed: %w", err)
	case errors.Is(err, unix.EPROTONOSUPPORT), errors.Is(err, unix.EINVAL): // No nfnetlink, or no nf_tables.
		return r, nil
	case err != nil:
		return nil, err
	}
	r.listTables()
	return r, nil
}

// Tables returns those that are in force, oldest first. What is not understood in a rule stays there
// as Undecidable, Opaque or Handoff.
func (r *Reader) Tables() (tables []*Table) {
	for _, s := range r.scopes {
		tables = append(tables, s.table)
	}
	return tables
}

// Resume reports whether the Reader can go on, with another connection to the same namespace. It
// forgets what changes within a generation: the elements of sets, and so the rules that use any.
func (r *Reader) Resume(kernel Kernel, ipSets IPSets) bool {
	r.kernel, r.ipSets, r.held = kernel, ipSets, 0
	for _, s := range r.scopes {
		r.held += s.forgetSets()
	}
	tables := 0 // One that a process owns goes with it, and that raises no generation.
	r.fail(r.ask(unix.NFT_MSG_GETTABLE, forAll, unix.NFPROTO_UNSPEC, func(Family, attributes) { tables++ }))
	return r.Verify() == nil && tables == len(r.scopes)+r.dormant
}

// Verify returns nil if all that was given so far is whole and of one generation. After ErrChanged,
// another Reader may do better.
func (r *Reader) Verify() error {
	if r.unverified && !errors.Is(r.err, ErrTooLarge) {
		now, err := generation(r.kernel)
		if err == nil && now != r.generation {
			err = ErrChanged // It explains any other error.
		}
		r.err = cmp.Or(err, r.err)
	}
	r.unverified = false
	return r.err
}

// generation returns a number that every change to the ruleset raises.
func generation(kernel Kernel) (number uint32, err error) {
	err = kernel.Ask(newQuestion(unix.NFNL_SUBSYS_NFTABLES, unix.NFT_MSG_GETGEN, forOne, unix.NFPROTO_UNSPEC), func(reply Message) error {
		_, attrs := reply.parts()
		number = attrs.number(unix.NFTA_GEN_ID)
		return nil
	})
	return number, err
}

func (r *Reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *Reader) ask(command, flags uint16, family Family, take func(Family, attributes), attrs ...*nl.RtAttr) error {
	if r.err != nil {
		return r.err
	}
	r.unverified = true
	return r.kernel.Ask(newQuestion(unix.NFNL_SUBSYS_NFTABLES, command, flags, family, attrs...), func(reply Message) error {
		if errors.Is(r.err, ErrTooLarge) {
			return r.err
		}
		take(reply.parts())
		return nil
	})
}

// hold counts a rule or an element that is kept.
func (r *Reader) hold() {
	r.needRoom(1)
	r.held++
}

func (r *Reader) needRoom(count int) {
	if r.err == nil && r.held+count > mostHeld {
		r.fail(fmt.Errorf("%w: more than %d rules and elements of sets are in a packet's way", ErrTooLarge, mostHeld))
	}
}

func (r *Reader) listTables() {
	var parts uint64
	r.fail(r.ask(unix.NFT_MSG_GETTABLE, forAll, unix.NFPROTO_UNSPEC, func(family Family, attrs attributes) {
		parts += attrs.wide(unix.NFTA_TABLE_USE)
		if attrs.number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT != 0 {
			r.dormant++
			return
		}
		r.scopes = append(r.scopes, newScope(r, family, attrs.text(unix.NFTA_TABLE_NAME)))
	}))
	if parts > mostParts {
		r.fail(fmt.Errorf("%w: it has more than %d chains, sets and objects", ErrTooLarge, mostParts))
	}
	scopeOf := func(family Family, attrs attributes) *scope {
		name := attrs.text(unix.NFTA_TABLE_NAME) // Every kind of message has it first.
		for _, s := range r.scopes {
			if s.table.Family == family && s.table.Name == name {
				return s
			}
		}
		return newScope(r, family, name) // It is dormant, and forgotten again.
	}

	// The kernel has no list of the base chains alone.
	r.fail(r.ask(unix.NFT_MSG_GETCHAIN, forAll, unix.NFPROTO_UNSPEC, func(family Family, attrs attributes) {
		if base := decodeBase(family, attrs); base != nil {
			s := scopeOf(family, attrs)
			chain := s.chain(attrs.text(unix.NFTA_CHAIN_NAME))
			chain.Base, s.table.BaseChains = base, append(s.table.BaseChains, chain)
		}
	}))
	r.fail(r.ask(unix.NFT_MSG_GETOBJ, forAll, unix.NFPROTO_UNSPEC, func(family Family, attrs attributes) {
		if attrs.number(unix.NFTA_OBJ_TYPE) == unix.NFT_OBJECT_LIMIT {
			scopeOf(family, attrs).limits[attrs.text(unix.NFTA_OBJ_NAME)] = decodeLimit(attrs.get(unix.NFTA_OBJ_DATA))
		}
	}))
}
