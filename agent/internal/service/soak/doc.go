// Package soak tests that runs leave nothing behind in an agent. The agent's service runs in the
// test's own process, where its goroutines and heap can be counted, and on a sandbox's loopback.
package soak
