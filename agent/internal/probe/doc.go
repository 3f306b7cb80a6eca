// Package probe sends a run's probes: through ordinary sockets, as applications will, or as
// crafted packets and frames where a socket cannot ask the question.
//
// # Half-open probes
//
// A TCP probe leaves by an ordinary socket, so routes, rules and NAT treat it as they treat an
// application. A filter on that socket drops every SYN-ACK but a stand-in's. The kernel therefore
// cannot complete a handshake with a service, however late the agent is.
//
// A firewall can pass a SYN and drop all that follows. So the agent answers the SYN-ACK with a
// follow-up, and then a reset. The follow-up is an acknowledgement with an old sequence number: a
// firewall takes it for established traffic, and a listener must discard it. If it is lost, the
// run's flows are steered to a stand-in, and a real handshake decides. A closed port shows nothing of
// established traffic, so there the host's rules are read instead.
//
// Size is tested with a padded SYN, whose data a listener discards. Where a filter drops those, or
// the host allows TCP Fast Open, the follow-up is padded instead.
//
// # SYN proxies
//
// A SYN proxy's answer proves nothing, and once acknowledged it completes the connection by itself.
// So the source first reserves ports, and the destination steers the flows from those to a stand-in.
// Only then is the proxy acknowledged, and the path passes if the destination sees the SYN and the
// follow-up. A service can still get an empty connection if its agent is killed in that round, if the
// proxy forwards to another machine, or if NAT and the proxy remove the source port and every mark.
// Something that answers with an open window is never acknowledged: it may be another machine's service.
package probe
