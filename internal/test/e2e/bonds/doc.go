// Package bonds tests the real programs on the kernel's bonding driver. It has only tests.
//
// They are not parallel, and one mesh serves several faults: where the kernel lacks the driver they
// run in an emulated guest, which needs the machine to itself.
package bonds
