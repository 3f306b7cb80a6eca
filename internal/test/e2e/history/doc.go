// Package history tests the real programs on stored runs: what survives, and what a diff says.
package history
