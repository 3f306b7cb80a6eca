package topology

import "testing"

func FuzzParseNetworks(f *testing.F) {
	for _, seed := range []string{"192.0.2.7/24", " 2001:db8::/64 ", "::ffff:192.0.2.0/120", "fe80::1%eth0/64", "192.0.2.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		networks, err := ParseNetworks([]string{text})
		if err != nil {
			return
		}
		if again, err := ParseNetworks([]string{networks[0].String()}); err != nil || again[0] != networks[0] || !again[0].Contains(again[0].Addr()) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, networks, again, err)
		}
	})
}
