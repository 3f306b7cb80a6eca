package rules

import (
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

// mostFetchedKeys is where it becomes cheaper to list a set than to go on asking for single keys.
const mostFetchedKeys = 256

func (s *scope) addSet(attrs attributes) {
	name, set := attrs.text(unix.NFTA_SET_NAME), newSetBuilder(attrs)
	if s.sets[name] = set; !s.isSkimming() {
		set.fetch = (&setFetcher{scope: s, name: name, set: set, size: int(attrs.number(nftaSetCount)), fetched: map[string]bool{}}).fetch
	}
}

// set returns the set of a name, without its elements, or nil.
func (s *scope) set(name string) *setBuilder {
	s.setUses++
	if s.sets[name] == nil {
		s.reader.fail(s.ask(unix.NFT_MSG_GETSET, forOne, s.addSet, textAttribute(unix.NFTA_SET_NAME, name)))
	}
	return s.sets[name]
}

// setFetcher reads a set's elements as they are wanted. kube-proxy's maps have one for each Service,
// and a packet is a single key.
type setFetcher struct {
	scope   *scope
	name    string
	set     *setBuilder
	size    int             // Zero if the kernel does not tell.
	fetched map[string]bool // By key.
}

func (f *setFetcher) fetch(key []byte) {
	switch {
	case key == nil || f.set.spans || len(f.fetched) == mostFetchedKeys:
		f.fetchAll()
	case cpu.IsBigEndian: // There the kernel can fail to find a single element that it has.
		f.fetchAll()
	case !f.fetched[string(key)] && f.fetchKey(key) != nil: // As before Linux 5.13.
		f.fetchAll()
	}
}

func (f *setFetcher) fetchAll() {
	f.set.Elements, f.set.fetch = nil, nil
	f.scope.reader.needRoom(f.size)
	f.scope.reader.fail(f.ask(forAll))
	f.set.finish()
}

func (f *setFetcher) fetchKey(key []byte) error {
	if len(f.fetched) == 0 {
		if err := f.fetchElement(nl.NewRtAttr(unix.NFTA_SET_ELEM_FLAGS, nl.BEUint32Attr(nftSetElemCatchAll))); err != nil {
			return err
		}
	}
	f.fetched[string(key)] = true
	return f.fetchElement(nested(unix.NFTA_SET_ELEM_KEY, nl.NewRtAttr(unix.NFTA_DATA_VALUE, key)))
}

// fetchElement does not fail if there is none.
func (f *setFetcher) fetchElement(which *nl.RtAttr) error {
	err := f.ask(forOne, nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, nested(unix.NFTA_LIST_ELEM, which)))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (f *setFetcher) ask(flags uint16, which ...*nl.RtAttr) error {
	return f.scope.ask(unix.NFT_MSG_GETSETELEM, flags, func(attrs attributes) {
		for _, element := range attrs.get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).all() {
			f.scope.reader.hold()
			f.set.add(element, f.scope.verdict(element.get(unix.NFTA_SET_ELEM_DATA)))
		}
	}, append(which, textAttribute(unix.NFTA_SET_ELEM_LIST_SET, f.name))...)
}
