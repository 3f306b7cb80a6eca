// Package compat holds the real programs to what earlier releases promised: their names, and the
// files that their users have kept. Nothing in testdata is ever changed or removed.
//
// A new command, flag, code, profile, metric or route fails TestNamesOnlyGrow until it is recorded:
//
//	go test ./internal/test/e2e/compat -record
//
// The API and the fields of JSON reports are held to proto/released.binpb by `make lint`. Before a
// release, run `make baseline`. If reports have gained a kind of evidence, add one with an error
// finding to testdata/reports, and give a new key of the spec a new file in testdata/specs. The
// defaults of flags are not checked.
package compat
