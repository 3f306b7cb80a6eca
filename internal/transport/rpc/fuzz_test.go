package rpc

import (
	"net"
	"testing"
)

func FuzzHostPort(f *testing.F) {
	for _, seed := range []string{"cp1", "192.0.2.1:80", "[2001:db8::1]:80", "fe80::1%eth0", "[cp1]", "cp1]", "[a:b]:1", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := HostPort(text, AgentPort)
		if err != nil {
			return
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			t.Errorf("HostPort(%q) = %q, which cannot be dialled: %v", text, address, err)
		}
	})
}
