// Package witness watches a run's packets pass through this host.
//
// A packet socket sees a packet on the devices, before the firewall. A raw IP socket sees it only
// once the input chain has accepted it. Together they tell "never arrived" from "arrived and was
// filtered" from "admitted", without binding the port.
//
// With both at both ends, a lost probe has a last known place:
//
//	Last seen                       Where it was lost
//	nowhere                         the source's route, firewall or ARP; its tables tell which
//	leaving the source              the network, on the way out
//	on the destination's device     the destination's firewall or reverse-path filter
//	admitted                        the service's queue, or the destination's way out for the answer
//	answer leaving the destination  the network, on the way back
//	answer on the source's device   the source's firewall or reverse-path filter
//	answer admitted                 a firewall that drops established traffic; the follow-up shows which
//
// A witness that has overflowed is not believed about what it did not see. The kernel's reason for a
// drop only explains what the witnesses show to be lost.
package witness
