// Package slaves checks bonds: their state and settings, and whether each slave carries small and
// full-size packets both ways. A slave is judged against its siblings, which a fault elsewhere hits alike.
//
// To test sending, the agent puts frames straight on each slave, past the bond's hash. They bypass
// its firewall, so they go only on paths that it lets out. To test receiving, peers send many flows
// where the switch picks the slave, and address each slave's own MAC in balance-tlb and balance-alb.
// Standbys, which include LACP slaves outside the active aggregator, listen for the peers' broadcasts.
// A frame with the bond's MAC is never put on one, since the switch would send the host's traffic there.
//
// These cannot be seen:
//
//   - A slave that the switch never picks, as when it hashes only addresses. More peers help.
//   - What a standby sends, without --probe-standby, or hears where the fabric carries no broadcasts.
//   - A mute active slave of an active-backup bond, if only one UDP port is checked. It looks like a
//     rule on the way.
//   - Which of two nodes on MLAG switches is at fault. A third node settles it.
//   - Which slave loses what routed peers send, in balance-tlb and balance-alb.
//   - A switch that speaks LACP to a plain interface, in the agent's first 30 seconds.
package slaves
