// Package wire is what probes look like as packets: how a run marks them, how to craft them, and
// how to recognise them and their answers. It does no I/O.
//
// # Marks
//
// Socket filters recognise a run's packets by these, and so keep a host's real data in the kernel:
//
//	SYN from a socket           a small odd MSS, and a window that follows from it; either is enough
//	crafted SYN, follow-up      a large odd window
//	datagram, echo, tunnel      the run's nonce in the payload
//	datagram to a real service  none: it is empty, and known by its addresses and ports
//
// Where a middlebox removes every mark, the source tells which ports its probes had, and the
// destination reports the SYNs of exactly those flows.
//
// # Why no tunnel acts on a probe
//
// An unused VNI is not enough: a device in external mode takes every VNI, and tunl0 takes any
// IP-in-IP. So each layer is inert by itself. The header is one that an endpoint must not forward
// (see formats), no bridge learns or forwards the inner frame, and every IP stack discards the inner
// packet. Linux hands a Geneve control packet to a device in external mode all the same, and tunl0
// unwraps its probes, so the inner layers matter.
//
// Probes do show in a tunnel device's receive errors, in IpExtInCsumErrors, and in XfrmInNoStates
// with its audit record. keepalived logs them under log_unknown_vrids.
package wire
