// Package hops plants faults between the routers of leaf-spine fabrics, and checks which hop is named
// and what the tracing costs.
package hops
