// Package e2e tests the real programs on real kernel networks. See package lab.
//
//	go test ./internal/test/e2e -run TestOneWayBlock -v
package e2e
