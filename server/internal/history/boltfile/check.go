package boltfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Check returns nil if bbolt can safely read and write the file: each page has exactly one use, and
// the keys are in order. Values have no checksum, so damage to them does not show.
func (f File) Check() error {
	// bbolt makes do with one sound header, and so would undo the last transaction without a word.
	newest, err := f.meta(0)
	if err != nil {
		return err
	}
	other, err := f.meta(1)
	if err != nil {
		return err
	}
	if other.transaction > newest.transaction {
		newest, other = other, newest
	}
	if newest.transaction != other.transaction+1 {
		return errors.New("its header pages do not follow each other")
	}
	if newest.pages > f.pages {
		return fmt.Errorf("it is cut short, at %d of %d pages", f.pages, newest.pages)
	}

	c := checker{file: f, used: make([]bool, newest.pages)}
	if err := errors.Join(c.claim(0), c.claim(1)); err != nil {
		return err
	}
	if _, err := c.tree(newest.root, nil); err != nil {
		return err
	}
	if newest.freelist == noFreelist {
		return nil
	}
	if err := c.freelist(newest.freelist); err != nil {
		return err
	}
	if id := slices.Index(c.used, false); id >= 0 {
		return fmt.Errorf("nothing leads to page %d", id)
	}
	return nil
}

const (
	noFreelist = math.MaxUint64
	// longFreelist is a count which says that the first entry has the real one.
	longFreelist = math.MaxUint16
	idSize       = 8
)

var errOrder = errors.New("its keys are out of order")

type checker struct {
	file File
	used []bool
}

func (c checker) claim(id uint64) error {
	switch {
	case id >= uint64(len(c.used)):
		return fmt.Errorf("page %d is past the end", id)
	case c.used[id]:
		return fmt.Errorf("page %d is used twice", id)
	}
	c.used[id] = true
	return nil
}

func (c checker) claimPage(id uint64) (page, error) {
	p, err := c.file.page(id)
	if err != nil {
		return nil, err
	}
	for i := range 1 + p.overflow() {
		if err := c.claim(id + i); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// tree checks a page and all below it, and returns the last key there. Unless it is a root, it must
// begin with the key that its parent has for it: a write finds the parent's element by that.
func (c checker) tree(id uint64, first []byte) (last []byte, err error) {
	p, err := c.claimPage(id)
	if err != nil {
		return nil, err
	}
	elements, err := p.elements()
	if err != nil {
		return nil, err
	}
	if first != nil && (len(elements) == 0 || !bytes.Equal(first, elements[0].key)) {
		return nil, errOrder
	}
	for _, e := range elements {
		if bytes.Compare(last, e.key) >= 0 {
			return nil, errOrder
		}
		last = e.key
		if p.kind() == branchPage {
			last, err = c.tree(e.child, e.key)
		} else if e.isBucket {
			err = c.bucket(e)
		}
		if err != nil {
			return nil, err
		}
	}
	return last, nil
}

func (c checker) bucket(e element) error {
	root, inline, err := e.bucket()
	if err != nil {
		return err
	}
	if inline == nil {
		_, err := c.tree(root, nil)
		return err
	}
	elements, err := inline.elements()
	if slices.ContainsFunc(elements, func(e element) bool { return e.isBucket }) {
		return errors.New("an inline bucket holds another")
	}
	return err
}

func (c checker) freelist(id uint64) error {
	p, err := c.claimPage(id)
	if err != nil {
		return err
	}
	count, ids := p.count(), p[pageHeaderSize:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[idSize:]
	}
	if p.kind() != freelistPage || count > uint64(len(ids)/idSize) {
		return errors.New("its list of free pages is overwritten")
	}
	for free := range slices.Chunk(ids[:count*idSize], idSize) {
		if err := c.claim(native.Uint64(free)); err != nil {
			return err
		}
	}
	return nil
}
