// Package plan decides which paths a run checks. It does no I/O: a Scope is bound to the nodes,
// the Policy drafts their addresses, the agents answer the draft's questions about routes, and
// Finish pairs the addresses.
//
// # Pairing
//
//  1. An address pairs with each of the peer's addresses on the same subnet.
//  2. If the peer has none there, it pairs with those that its interface routes to, except on a subnet
//     where its own node has another address. If any of those route back by their own interface, only
//     they count.
//  3. If a peer routes to it and its own way back is a dead end, that is a path too, and fails.
//  4. Two nodes that are still without a path get every pair of their addresses, so the probes show why.
//
// A device is known by what it stands on, and not by its name: a bridge over a bond is an uplink.
package plan
