// Package compat holds the real programs to what earlier releases promised: their names, and the
// files that their users have kept. Nothing in testdata is ever changed or removed.
package compat
