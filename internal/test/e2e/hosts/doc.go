// Package hosts tests the real programs on what an open port does not show: who listens, clocks,
// proxy settings and limits. It also holds their verdict against a real etcd cluster.
package hosts
