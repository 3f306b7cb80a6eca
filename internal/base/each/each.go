// Package each holds the few operations on slices that package slices lacks. All keep the order
// of their input, so that what is built on them is deterministic.
package each

import "iter"

// Where returns the items that keep accepts.
func Where[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Among is Where for a sequence, which may be too long to hold.
func Among[T any](items iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for item := range items {
			if keep(item) && !yield(item) {
				return
			}
		}
	}
}

// Count returns how many items keep accepts.
func Count[T any](items []T, keep func(T) bool) int {
	n := 0
	for _, item := range items {
		if keep(item) {
			n++
		}
	}
	return n
}

// Map returns what f makes of each item.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Distinct returns the keys that items have, each once.
func Distinct[T any, K comparable](items []T, key func(T) K) []K {
	var keys []K
	seen := map[K]bool{}
	for _, item := range items {
		if k := key(item); !seen[k] {
			keys, seen[k] = append(keys, k), true
		}
	}
	return keys
}

// Group is the items that share a key.
type Group[K comparable, T any] struct {
	Key   K
	Items []T
}

// GroupBy returns the groups in the order of their first items.
func GroupBy[T any, K comparable](items []T, key func(T) K) []Group[K, T] {
	var groups []Group[K, T]
	positions := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, known := positions[k]; !known {
			positions[k] = len(groups)
			groups = append(groups, Group[K, T]{Key: k})
		}
		group := &groups[positions[k]]
		group.Items = append(group.Items, item)
	}
	return groups
}

// Index returns the items by key.
func Index[T any, K comparable](items []T, key func(T) K) map[K][]T {
	index := map[K][]T{}
	for _, item := range items {
		index[key(item)] = append(index[key(item)], item)
	}
	return index
}

// Set returns the items as the keys of a map.
func Set[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Unique returns the items, each once.
func Unique[T comparable](items []T) []T { return Distinct(items, Itself) }

// AtMost returns the first n items, or all if there are fewer.
func AtMost[T any](n int, items []T) []T { return items[:min(n, len(items))] }

// Itself is the key by which Distinct drops repeated items.
func Itself[T any](item T) T { return item }
