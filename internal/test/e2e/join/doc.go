// Package join tests the way from a deployment's own files to a pass.
package join
