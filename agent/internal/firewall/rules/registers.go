package rules

import "golang.org/x/sys/unix"

const (
	registerSize  = unix.NFT_REG32_SIZE
	registerCount = unix.NFT_REG32_COUNT
)

// registers holds, for each register, the operand that starts there.
type registers [registerCount]Operand

// index finds a register. The first four numbers after the verdict's name groups of four.
func index(register uint32) (i int, ok bool) {
	switch {
	case unix.NFT_REG_1 <= register && register <= unix.NFT_REG_4:
		return int(register-unix.NFT_REG_1) * unix.NFT_REG_SIZE / registerSize, true
	case unix.NFT_REG32_00 <= register && register <= unix.NFT_REG32_15:
		return int(register - unix.NFT_REG32_00), true
	default:
		return 0, false
	}
}

// store forgets what lies in the later registers, since an opaque value may reach into them. Rules
// fill registers in ascending order, so nothing of use is lost.
func (r *registers) store(register uint32, operand Operand) {
	if i, ok := index(register); ok {
		clear(r[i:])
		r[i] = operand
	}
}

// load returns what makes up the size bytes from a register on.
func (r *registers) load(register uint32, size int) Operand {
	first, ok := index(register)
	if !ok || r[first] == nil {
		return Opaque{Text: "unknown", Length: size}
	}
	end := min(registerCount, first+max(1, Padded(size)/registerSize))
	var parts Concat
	for i := first; i < end; {
		part := r[i]
		if part == nil || isCompound(part) && (i > first || part.Size() < size) {
			part = Opaque{Text: "unknown"}
		}
		if opaque, ok := part.(Opaque); ok { // It fills the room up to the next operand.
			opaque.Length = registerSize
			for next := i + 1; next < end && r[next] == nil; next++ {
				opaque.Length += registerSize
			}
			part = opaque
		}
		parts = append(parts, part)
		i += max(1, Padded(part.Size())/registerSize)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return parts
}

// optional returns the operand in a register that an expression need not name, or nil.
func (r *registers) optional(register uint32) Operand {
	if register == unix.NFT_REG_VERDICT {
		return nil
	}
	return r.load(register, registerSize)
}

// isCompound reports whether an operand may hold a concatenation. Were those allowed to nest, a
// rule could double in size with each expression.
func isCompound(operand Operand) bool {
	switch o := operand.(type) {
	case Masked:
		return isCompound(o.Operand)
	case Swapped:
		return isCompound(o.Operand)
	case Mapped:
		return isCompound(o.Key)
	case Concat:
		return true
	default:
		return false
	}
}
