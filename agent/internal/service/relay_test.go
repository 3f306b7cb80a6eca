package service

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// This only asks for the verdict: nothing is dialled.
func TestGossipCannotSteerARelay(t *testing.T) {
	allowed := map[string]bool{
		"192.0.2.1:9047": true, "[2001:db8::1]:9047": true,
		"169.254.169.254:80": false, "[::ffff:169.254.169.254]:80": false, "0.0.0.0:9047": false, "224.0.0.1:9047": false,
		"node.example:9047": false, "invalid AddrPort": false, "": false,
	}
	for address, want := range allowed {
		agent := Agent{Members: func() []*pb.Member { return []*pb.Member{{Name: "n", ControlAddresses: []string{address}}} }}
		if _, _, err := agent.relayTarget(address); (err == nil) != want {
			t.Errorf("%q: got %v, want allowed to be %t", address, err, want)
		}
	}
}
