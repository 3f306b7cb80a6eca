// Package reports tests that what the real programs print is safe to paste and to pass on.
package reports
