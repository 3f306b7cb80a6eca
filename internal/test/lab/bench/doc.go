// Package bench measures the real programs in a lab, for `make bench`. It has benchmarks and no
// tests. docs/performance.md has their figures and method.
package bench
