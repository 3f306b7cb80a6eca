// Package run carries out a run: it finds the agents, orders their probes, and has the
// pure packages plan and judge them. probemeshctl embeds it, and probemesh-server serves it.
//
// It only dials out and does not gossip, so it works from behind NAT.
//
// # Order
//
// Exchanges with stand-ins come between the sweep and the trace, while those still hold their ports.
// Exchanges with real services come after the trace, and endpoints are tried once no stand-in holds a
// port. Names are looked up beside the probes. The pod network follows the hosts' paths, so that a
// fault between the nodes is reported once, as that. Rates come last, since they fill the links.
//
// # Reaching an agent
//
// Control has to cross the faults that it looks for. A connection that gets no answer is tried again
// from new source ports, which a dead slave's hash may spare, and uses small segments, which pass an
// MTU black hole. After a head start for the direct way, agents that were reached are asked to relay.
// A relay carries the TLS stream and cannot read it. If it dies, the paths behind it are unchecked.
//
// A record of the spec that no member matches is dialled on the control port, so an agent that gossip
// does not reach can still take part. It must prove the agent token, and match the record.
package run
