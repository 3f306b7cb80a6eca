package inventory

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestWordsThatMayBePasswordsAreLeftOut(t *testing.T) {
	const bare, named = "192.0.2.1 other=192.0.2.1", "n1 ip=192.0.2.1 ssh=@192.0.2.1:22"
	for text, want := range map[string]string{
		"192.0.2.1 root hunter2":                       bare,
		"192.0.2.1 root root":                          bare,
		"192.0.2.1 ADMIN hu$nter2!":                    bare,
		"192.0.2.1 root:2222":                          bare,
		"192.0.2.1 hunter@two":                         bare,
		"192.0.2.1 hunter@two hunter2":                 bare,
		"127.0.0.1 localhost\n192.0.2.1 root hunter2":  bare,
		"core@192.0.2.1 hunter2":                       bare + " ssh=core@192.0.2.1:22",
		"192.0.2.1:2222 root hunter2":                  bare + " ssh=@192.0.2.1:2222",
		"192.0.2.1 ann hunter2\n192.0.2.2 ann hunter3": bare + "; 192.0.2.2 other=192.0.2.2",
		"192.0.2.1 hunter2\n192.0.2.2 hunter2":         bare + "; 192.0.2.2 other=192.0.2.2",
		"192.0.2.1,hunter2\n192.0.2.2,hunter2":         bare + "; 192.0.2.2 other=192.0.2.2",
		"192.0.2.1 root\n192.0.2.2 root":               bare + "; 192.0.2.2 other=192.0.2.2",
		"192.0.2.1 n1 hunter2":                         named,
		"192.0.2.1 n1 root hunter.two":                 named,
		"192.0.2.1 n1 root hunter@two":                 named,
		"192.0.2.1 n1 n1.example.com hunter2":          "n1 aka=n1.example.com ip=192.0.2.1 ssh=@192.0.2.1:22",
	} {
		l := mustLoad(t, text)
		expect(t, []string{strings.Join(describeHosts(l.Hosts), "; ")}, []string{want})
		if remarks := strings.Join(l.Remarks, "\n"); !strings.Contains(remarks, "may be a user or a password") || strings.Contains(remarks, "hunter") {
			t.Errorf("%q: %s", text, remarks)
		}
	}
}

func TestRealAliasesAreKept(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1 n1.example.com n1":               "n1.example.com aka=n1",
		"192.0.2.1 n1.example.com api.example.com":  "n1.example.com aka=api.example.com",
		"192.0.2.1 admin admin.example.com":         "admin aka=admin.example.com",
		"192.0.2.1 ubuntu":                          "ubuntu",
		"192.0.2.1 n1 master etcd-a\n::1 localhost": "n1 aka=master,etcd-a",
	} {
		l := mustLoad(t, text)
		expect(t, describeHosts(l.Hosts), []string{want + " ip=192.0.2.1 ssh=@192.0.2.1:22"})
		if remarks := strings.Join(l.Remarks, "\n"); strings.Contains(remarks, "password") {
			t.Errorf("%q: %s", text, remarks)
		}
	}
}

func TestAHostWithTwoAddressesKeepsItsName(t *testing.T) {
	for _, text := range []string{"192.0.2.1 n1\n198.51.100.1 n1", "127.0.0.1 localhost\n192.0.2.1 n1\n192.0.2.2 n1"} {
		if hosts := mustLoad(t, text).Hosts; len(hosts) != 1 || hosts[0].Name != "n1" || len(hosts[0].Addresses) != 2 {
			t.Errorf("%q: %s", text, describeHosts(hosts))
		}
	}
}

func TestAnotherFileProvesAnAlias(t *testing.T) {
	l, err := Load(writeFiles(t, "a", "192.0.2.1 n1 master\n192.0.2.2 n2 db hunter2", "b", "master ip=192.0.2.1", "c", "192.0.2.3 n3 hunter2"), nil)
	if err != nil {
		t.Fatal(err)
	}
	hosts, err := MergeHosts([]listing.Host{{NodeRecord: &pb.NodeRecord{Name: "db"}}}, l.Hosts)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, describeHosts(hosts), []string{
		"db aka=n2 ip=192.0.2.2 ssh=@192.0.2.2:22", "master aka=n1 ip=192.0.2.1 ssh=@192.0.2.1:22", "n3 ip=192.0.2.3 ssh=@192.0.2.3:22",
	})
}
