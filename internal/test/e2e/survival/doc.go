// Package survival tests the real programs against what can befall a run: faults in its midst,
// other runs beside it, and limits.
package survival
