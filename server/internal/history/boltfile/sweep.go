package boltfile

import "iter"

// Tree is a page with those below it. It may be a bucket, a part of one, or what a deleted one left.
type Tree struct {
	file File
	top  page
}

// Trees yields one for each page that can be read, and for each bucket inside such a page. It needs
// no header and no parent, so it also finds what damage has cut off.
func (f File) Trees() iter.Seq[Tree] {
	return func(yield func(Tree) bool) {
		for id := range f.pages {
			p, err := f.page(id)
			if err != nil {
				continue
			}
			if !yield(Tree{f, p}) {
				return
			}
			elements, _ := p.elements() // A page that has none holds no bucket.
			for _, e := range elements {
				if _, inline, _ := e.bucket(); e.isBucket && inline != nil && !yield(Tree{f, inline}) {
					return
				}
			}
		}
	}
}

// All yields the keys and values in the order that they are stored, up to the first damage or bucket.
func (t Tree) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) { t.file.walk(t.top, map[uint64]bool{}, yield) }
}

func (f File) walk(p page, seen map[uint64]bool, yield func(key, value []byte) bool) (whole bool) {
	elements, err := p.elements()
	for _, e := range elements {
		if p.kind() == leafPage {
			if e.isBucket || !yield(e.key, e.value) {
				return false
			}
			continue
		}
		if seen[e.child] {
			return false
		}
		seen[e.child] = true
		if child, err := f.page(e.child); err != nil || !f.walk(child, seen, yield) {
			return false
		}
	}
	return err == nil
}
