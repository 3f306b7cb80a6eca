// Package replay diagnoses the evidence that lab runs have recorded, with no lab.
//
// Each NAME.json.gz in testdata is a saved report, and NAME.txt is what `probemeshctl explain` prints
// of it. To add one, record a lab test, copy the file in, and read the text that -update writes:
//
//	PROBEMESH_LAB_RECORD=$(mktemp -d) go test ./internal/test/e2e/causes -run OneWayBlock
//	go test ./internal/test/replay -run Replay -update
//
// The property tests add faults and waivers to the same evidence. To try many more:
//
//	go test ./internal/test/replay -rapid.checks 5000
package replay
