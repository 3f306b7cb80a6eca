// Package causes plants faults in labs, and checks that probemeshctl gives each its code and place.
//
// Its expectations come from what each code means, and never from how the diagnosis works.
// TestRandomFaults draws networks and faults from seeds:
//
//	go test ./internal/test/e2e/causes -run RandomFaults -v                          # a quick slice
//	go test ./internal/test/e2e/causes -run RandomFaults -v -timeout 30m -cases 200  # the full figure
//	go test ./internal/test/e2e/causes -run RandomFaults -v -seed 57 -cases 1 -keep /tmp/missed
package causes
