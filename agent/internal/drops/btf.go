package drops

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// types is a kernel's BTF, as Documentation/bpf/btf.rst describes it. The library's reader builds
// the graph of all that a struct refers to, which would triple the time that the agent takes to start.
type types struct {
	data, names []byte
	starts      []uint32 // in data, by a type's ID less one
}

// The kinds that are told apart here.
const (
	kindPointer, kindStruct, kindUnion, kindEnum = 2, 4, 5, 6
	kindTypedef, kindVolatile, kindConst         = 8, 9, 10
	kindTypeTag                                  = 18
)

const headSize, memberSize, enumeratorSize = 12, 12, 8

// tails is how many bytes follow the head of a type of each kind: once, and for each of its items.
var tails = [...]struct{ once, each int }{
	1: {once: 4}, 3: {once: 12}, kindStruct: {each: memberSize}, kindUnion: {each: memberSize}, kindEnum: {each: enumeratorSize},
	13: {each: 8}, 14: {once: 4}, 15: {each: 12}, 17: {once: 4}, 19: {each: 12},
}

var errUnreadableTypes = errors.New("its kernel's BTF is of a form that this agent cannot read")

func word(data []byte, index int) uint32 { return binary.NativeEndian.Uint32(data[4*index:]) }

func parseTypes(raw []byte) (*types, error) {
	const magic, leastHeader = 0xeb9f, 24
	if len(raw) < leastHeader || binary.NativeEndian.Uint16(raw) != magic {
		return nil, errUnreadableTypes
	}
	section := func(index int) []byte {
		start := uint64(word(raw, 1)) + uint64(word(raw, index))
		if end := start + uint64(word(raw, index+1)); end <= uint64(len(raw)) {
			return raw[start:end]
		}
		return nil
	}
	t, at := &types{data: section(2), names: section(4)}, 0
	for at+headSize <= len(t.data) {
		next := entry(t.data[at:])
		if next.kind() >= len(tails) {
			return nil, errUnreadableTypes
		}
		t.starts = append(t.starts, uint32(at))
		at += headSize + tails[next.kind()].once + tails[next.kind()].each*next.items()
	}
	if at == 0 || at != len(t.data) {
		return nil, errUnreadableTypes
	}
	return t, nil
}

// entry is a type, from its head on.
type entry []byte

func (e entry) kind() int  { return int(word(e, 1) >> 24 & 0x7f) }
func (e entry) items() int { return int(word(e, 1) & 0xffff) }

// sizeOrTarget is the size of a number or a struct, or the ID of what a typedef stands for.
func (e entry) sizeOrTarget() uint32 { return word(e, 2) }

// nameOf takes a type, a member or an enumerator.
func (t *types) nameOf(named []byte) []byte {
	name, _, _ := bytes.Cut(t.names[min(uint64(word(named, 0)), uint64(len(t.names))):], []byte{0})
	return name
}

// find returns nil for a type that the kernel lacks.
func (t *types) find(kind int, name string) entry {
	for _, start := range t.starts {
		if e := entry(t.data[start:]); e.kind() == kind && string(t.nameOf(e)) == name {
			return e
		}
	}
	return nil
}

// deepest bounds every descent, in case the types form a loop.
const deepest = 16

// underlying returns a type without its typedefs and qualifiers, or nil.
func (t *types) underlying(id uint32) entry {
	for range deepest {
		if id == 0 || uint64(id) > uint64(len(t.starts)) {
			break
		}
		e := entry(t.data[t.starts[id-1]:])
		if !slices.Contains([]int{kindTypedef, kindVolatile, kindConst, kindTypeTag}, e.kind()) {
			return e
		}
		id = e.sizeOrTarget()
	}
	return nil
}

// enumerators returns the names of an enum's values, or nil.
func (t *types) enumerators(enum string) map[uint32]string {
	e := t.find(kindEnum, enum)
	if e == nil {
		return nil
	}
	names := map[uint32]string{}
	for item := range slices.Chunk(e[headSize:][:e.items()*enumeratorSize], enumeratorSize) {
		names[word(item, 1)] = string(t.nameOf(item))
	}
	return names
}

// field finds one by the name of its struct and those of the members that lead to it. Its size is zero if there is none.
func (t *types) field(path string) (offset int32, size uint32) {
	const pointerSize = 8 // The program is for 64 bits.
	names := strings.Split(path, ".")
	e, bits := t.find(kindStruct, names[0]), uint32(0)
	for _, name := range names[1:] {
		var further uint32
		e, further = t.member(e, name, deepest)
		bits += further
	}
	switch {
	case e == nil || bits >= 1<<24: // Above that lies the width of a bit field.
		return 0, 0
	case e.kind() == kindPointer:
		return int32(bits / 8), pointerSize
	default:
		return int32(bits / 8), e.sizeOrTarget()
	}
}

// member looks into members without a name too, as C does.
func (t *types) member(of entry, name string, depth int) (found entry, bits uint32) {
	if of == nil || depth == 0 || of.kind() != kindStruct && of.kind() != kindUnion {
		return nil, 0
	}
	for item := range slices.Chunk(of[headSize:][:of.items()*memberSize], memberSize) {
		switch string(t.nameOf(item)) {
		case name:
			return t.underlying(word(item, 1)), word(item, 2)
		case "":
			if inner, further := t.member(t.underlying(word(item, 1)), name, depth-1); inner != nil {
				return inner, word(item, 2) + further
			}
		}
	}
	return nil, 0
}
