// Package causes plants faults in labs, and checks that probemeshctl gives each its code and place.
//
// Its expectations come from what each code means, and never from how the diagnosis works.
// TestRandomFaults draws networks and faults from seeds:
//
//	go test ./internal/test/e2e/causes -run RandomFaults -v                          # a quick slice
//	go test ./internal/test/e2e/causes -run RandomFaults -v -timeout 30m -cases 200  # the full figure
//	go test ./internal/test/e2e/causes -run RandomFaults -v -seed 57 -cases 1 -keep /tmp/missed
//
// Each case is a network of 3 to 7 nodes (flat, routed or a cloud; multi-homed, dual-stack,
// default-deny, with a running cluster's clutter) and up to three independent faults. An ordinary
// client proves that each fault is there. A fault counts if it gets the right code and place, and each
// error that matches no fault costs one. Source ports and random loss differ between runs.
//
// TestRandomFabrics draws fabrics of 2 to 4 leaves and spines, whose routers keep Linux's limits on
// ICMP. One may be silent, though never the one just before a fault. A fault is an ACL, or one
// direction of a link that is dead, narrow or lossy. A case is right if the first suspect of each
// finding is the router just before a fault.
//
// The figures in docs/checks.md are from these, on two cores of an x86-64 virtual machine:
//
//	go test ./internal/test/e2e/causes -run RandomFaults -v -timeout 30m -cases 200 -seed 91001
//	go test ./internal/test/e2e/causes -run RandomFabrics -v -timeout 30m -fabrics 100 -seed 7001
package causes
