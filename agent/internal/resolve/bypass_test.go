package resolve

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/miekg/dns"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestNameThatOnlyGlibcKnows(t *testing.T) {
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "getent"), []byte("#!/bin/sh\necho '192.0.2.1 STREAM'\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	served, start := loopbackServer(t)
	start()
	r := onFiles("hosts: sss files dns", "192.0.2.1 filed.absent.test", "search .")
	r.Options, r.bypassed.servers = served.Options, served.dns.servers
	for name, want := range map[string]bool{"api.absent.test": true, "filed.absent.test": false, "api.test": false, "w1.site.test": false} {
		got := r.Lookup(t.Context(), name)
		if got.GetSource() != pb.NameSource_NAME_SOURCE_GETENT || got.GetNsswitch().GetGlibcOnly() != want {
			t.Errorf("%s: got %v, want an answer by getent, and glibc_only %v", name, got, want)
		}
	}
}

func isAbsent(name string) bool {
	return dns.IsSubDomain("absent.test.", name) || dns.IsSubDomain("site.test.", name)
}
