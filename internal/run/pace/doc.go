// Package pace spreads a sweep over time, so that it overflows no host's neighbour or connection
// tracking table, no address is probed by a crowd at once, and no switch port is shut for its ARP. It does no I/O.
//
// A sweep goes in turns, a stride apart. In each, every row probes its next destination, beginning
// with the one after its source. Between all pairs that spreads the probes evenly. Where many nodes
// probe a few, it cannot, and the nodes' starts are staggered.
//
// A sweep that fits in every host's tables is not slowed. The lifetimes of entries are taken to be the
// kernel's defaults, and a host whose limits cannot be read is not paced for them. Only the sweep is
// paced so: a trace goes to a few peers of each node.
//
// A neighbour entry that is reachable, or that the agent can confirm, costs no frame. A missing one
// costs one on each of the two ports, and one that is asked for in vain costs one a second for three
// seconds. Pairs that cost nothing go at once, and the others in waves.
package pace
