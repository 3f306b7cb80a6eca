// Package disjoint finds the groups that connections make of things.
package disjoint

// Sets is a union-find forest. A thing that was never joined is a group of its own.
type Sets[T comparable] map[T]T

// Root returns the thing that stands for x's group.
func (s Sets[T]) Root(x T) T {
	parent, joined := s[x]
	if !joined {
		return x
	}
	root := s.Root(parent)
	if root != parent {
		s[x] = root
	}
	return root
}

// Join puts a and b in one group.
func (s Sets[T]) Join(a, b T) {
	if a, b = s.Root(a), s.Root(b); a != b {
		s[b] = a
	}
}
