// Package boltfile reads a bbolt file that may be damaged. bbolt trusts its file: a page that refers
// to itself makes it loop or overflow the stack, and a wrong length makes it allocate without bound.
// Here every length is checked, and no walk meets a page twice.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// The layout of version 2 of bbolt's format, from its internal/common.
const (
	magic, version = 0xED0CDAED, 2

	pageHeaderSize, elementSize, bucketHeaderSize = 16, 16, 16
	metaSize, metaSummed                          = 64, 56
	smallestPage                                  = 1024

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
)

var native = binary.NativeEndian

// File is the pages of a file.
type File struct {
	content         io.ReaderAt
	pageSize, pages uint64
}

// New reads the size of a page. If the file does not tell, it is this machine's, as bbolt would choose.
func New(content io.ReaderAt, size int64) File {
	f := File{content: content, pageSize: uint64(os.Getpagesize())}
	if first, err := f.meta(0); err == nil {
		f.pageSize = first.pageSize
	}
	f.pages = uint64(size) / f.pageSize
	return f
}

// meta is one of the two header pages, which transactions write in turn.
type meta struct{ pageSize, root, freelist, pages, transaction uint64 }

func (f File) meta(id uint64) (meta, error) {
	raw := make([]byte, metaSize)
	if _, err := f.content.ReadAt(raw, int64(id*f.pageSize+pageHeaderSize)); err != nil {
		return meta{}, fmt.Errorf("header page %d cannot be read: %w", id, err)
	}
	sum := fnv.New64a()
	sum.Write(raw[:metaSummed])
	m := meta{
		pageSize: uint64(native.Uint32(raw[8:])), root: native.Uint64(raw[16:]), freelist: native.Uint64(raw[32:]),
		pages: native.Uint64(raw[40:]), transaction: native.Uint64(raw[48:]),
	}
	if native.Uint32(raw) != magic || native.Uint32(raw[4:]) != version || native.Uint64(raw[metaSummed:]) != sum.Sum64() || m.pageSize < smallestPage {
		return meta{}, fmt.Errorf("header page %d is overwritten", id)
	}
	return m, nil
}

// page is a page with those that it overflows into, or the page inside a small bucket's value.
type page []byte

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) kind() uint16     { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

func (f File) page(id uint64) (page, error) {
	if id >= f.pages {
		return nil, fmt.Errorf("page %d is past the end", id)
	}
	p, err := f.read(id, 1)
	switch {
	case err != nil:
		return nil, err
	case p.id() != id || p.overflow() >= f.pages-id:
		return nil, fmt.Errorf("page %d is overwritten", id)
	case p.overflow() > 0:
		return f.read(id, 1+p.overflow())
	default:
		return p, nil
	}
}

func (f File) read(first, count uint64) (page, error) {
	p := make(page, count*f.pageSize)
	if _, err := f.content.ReadAt(p, int64(first*f.pageSize)); err != nil {
		return nil, fmt.Errorf("page %d cannot be read: %w", first, err)
	}
	return p, nil
}

// element is a key with a child page in a branch, and with a value or a bucket in a leaf.
type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

var errElements = errors.New("a page's keys and values do not fit it")

func (p page) elements() ([]element, error) {
	isLeaf, isBranch := p.kind() == leafPage, p.kind() == branchPage && p.count() > 0
	next := pageHeaderSize + p.count()*elementSize // Keys and values follow the elements without a gap.
	if !isLeaf && !isBranch || next > uint64(len(p)) {
		return nil, errElements
	}
	elements := make([]element, p.count())
	for i := range elements {
		e, at := &elements[i], uint64(pageHeaderSize+i*elementSize)
		word := func(n uint64) uint64 { return uint64(native.Uint32(p[at+4*n:])) }
		var flags, offset, keySize, valueSize uint64
		if isLeaf {
			flags, offset, keySize, valueSize = word(0), word(1), word(2), word(3)
		} else {
			offset, keySize, e.child = word(0), word(1), native.Uint64(p[at+8:])
		}
		end := next + keySize + valueSize
		if flags > bucketElement || at+offset != next || keySize == 0 || end > uint64(len(p)) {
			return nil, errElements
		}
		e.key, e.value, e.isBucket = p[next:next+keySize], p[next+keySize:end], flags == bucketElement
		next = end
	}
	return elements, nil
}

// bucket returns the root page of a bucket, or else the leaf that its value holds.
func (e element) bucket() (root uint64, inline page, err error) {
	if len(e.value) >= bucketHeaderSize && native.Uint64(e.value) != 0 {
		return native.Uint64(e.value), nil, nil
	}
	if len(e.value) < bucketHeaderSize+pageHeaderSize || page(e.value[bucketHeaderSize:]).kind() != leafPage {
		return 0, nil, errors.New("a bucket has no page")
	}
	return 0, e.value[bucketHeaderSize:], nil
}
