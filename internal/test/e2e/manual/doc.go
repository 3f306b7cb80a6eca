// Package manual tests that the Markdown pages stay true: their links lead somewhere, and the real
// programs know their command lines.
package manual
