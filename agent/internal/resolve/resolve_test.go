package resolve

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// onFiles returns a resolver that asks no server and runs no program.
func onFiles(nsswitch, hosts, resolv string) *Resolver {
	return load(fstest.MapFS{
		"etc/nsswitch.conf": {Data: []byte(nsswitch)}, "etc/hosts": {Data: []byte(hosts)}, "etc/resolv.conf": {Data: []byte(resolv)},
	}, "w1.site.test", Options{})
}

func TestOrderOfSources(t *testing.T) {
	const hosts = "# site\r\n192.0.2.1\tAPI api # 192.0.2.9\r\n192.0.2.300 api\n::ffff:192.0.2.2 cp2 api\n192.0.2.3\u00a0api"
	const inFile = "FOUND [192.0.2.1 192.0.2.2] /etc/hosts:2,4"
	for _, c := range []struct{ nsswitch, name, want string }{
		{"", "api", inFile},
		{"hosts: files dns", "Api.", inFile},
		{"hosts: dns\nhosts:files # dns", "api", inFile},
		{"hosts: resolve [!UNAVAIL=return] mdns4_minimal [NOTFOUND=return] files", "api", inFile},
		{"hosts: dns files", "api", "NOT_ASKED [] "},
		{"hosts: sss files", "api", "NOT_ASKED [] "},
		{"hosts: files [ NotFound = Return ] dns", "other", "UNKNOWN [] "},
		{"hosts: files [!SUCCESS=return NOTFOUND=continue] dns", "other", "NOT_ASKED [] "},
		{"hosts: files myhostname dns", "a.localhost", "FOUND [127.0.0.1 ::1] myhostname"},
	} {
		r := onFiles(c.nsswitch, hosts, "").Lookup(t.Context(), c.name)
		if got := fmt.Sprint(strings.TrimPrefix(r.GetOutcome().String(), "NAME_OUTCOME_"), " ", r.GetAddresses(), " ", r.GetOrigin()); got != c.want {
			t.Errorf("%s under %q: got %q, want %q", c.name, c.nsswitch, got, c.want)
		}
	}
}

func TestWithoutGetent(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r := onFiles("hosts: sss files", "192.0.2.1 api", "")
	r.Patience = time.Minute
	for name, want := range map[string]pb.NameOutcome{"api": pb.NameOutcome_NAME_OUTCOME_FOUND, "other": pb.NameOutcome_NAME_OUTCOME_NOT_ASKED} {
		if got := r.Lookup(t.Context(), name); got.GetOutcome() != want || !strings.Contains(got.GetDetail(), "sss cannot be asked") {
			t.Errorf("%s: got %v, want %v and a word of sss", name, got, want)
		}
	}
}

func TestSearchList(t *testing.T) {
	for _, c := range []struct{ resolv, name, want string }{
		{"", "api", "api.site.test. api."},
		{"domain a.test\r\nsearch b.test c.test.\r\n", "api", "api.b.test. api.c.test. api."},
		{"search b.test", "api.k8s", "api.k8s. api.k8s.b.test."},
		{"search b.test\noptions ndots:5", "api.k8s", "api.k8s.b.test. api.k8s."},
		{"search b.test", "api.", "api."},
		{"search .", "api", "api."},
	} {
		if got := strings.Join(onFiles("", "", c.resolv).dns.candidates(c.name), " "); got != c.want {
			t.Errorf("%s under %q: got %q, want %q", c.name, c.resolv, got, c.want)
		}
	}
}

func TestServers(t *testing.T) {
	n := parseResolvConf("nameserver 127.0.0.53\nnameserver junk\n;nameserver 192.0.2.9\nnameserver 2001:db8::1\nnameserver 192.0.2.2\nnameserver 192.0.2.3", "nameserver 192.0.2.53", "w1")
	want := []string{"systemd-resolved (with 192.0.2.53)", "DNS server 2001:db8::1", "DNS server 192.0.2.2"}
	if got := each.Map(n.servers, n.describe); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzFiles(f *testing.F) {
	f.Add("hosts: files [!UNAVAIL=return] dns", "192.0.2.1 api # x\nfe80::1%eth0 api", "nameserver ::1\nsearch a.test\noptions ndots:2")
	f.Add("hosts: [ [x", "\xff api", "options ndots:-1\nsearch .. \\")
	f.Fuzz(func(t *testing.T, nsswitch, hosts, resolv string) {
		r := onFiles(nsswitch, hosts, resolv)
		if servers := len(r.dns.servers); servers < 1 || servers > mostServers || !slices.Contains(r.dns.candidates("api"), "api.") {
			t.Errorf("servers %v, candidates %q", r.dns.servers, r.dns.candidates("api"))
		}
		got := r.Lookup(t.Context(), "api")
		if _, err := proto.Marshal(got); err != nil || (got.GetOutcome() == pb.NameOutcome_NAME_OUTCOME_FOUND) != (len(got.GetAddresses()) > 0) {
			t.Errorf("got %v, %v", got, err)
		}
		for _, text := range got.GetAddresses() {
			if addr, err := netip.ParseAddr(text); err != nil || addr.Zone() != "" || addr.Is4In6() {
				t.Errorf("%q is no plain address", text)
			}
		}
	})
}
