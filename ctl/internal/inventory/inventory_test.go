package inventory

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

func describeHost(h listing.Host) string {
	parts := []string{h.Name}
	add := func(label string, values ...string) {
		if text := strings.Join(values, ","); text != "" {
			parts = append(parts, label+"="+text)
		}
	}
	add("aka", h.Aliases...)
	add("ip", h.Addresses...)
	add("other", h.OtherAddresses...)
	add("roles", slices.Sorted(slices.Values(h.Roles))...)
	for _, nic := range h.Nics {
		add("mac", nic.Mac)
	}
	if h.State != 0 {
		add("state", strings.ToLower(strings.TrimPrefix(h.State.String(), "NODE_STATE_")))
	}
	if login := h.Login; login != (listing.Login{Host: h.Name}) && login != (listing.Login{}) {
		add("ssh", fmt.Sprintf("%s@%s:%d", login.User, login.Host, cmp.Or(login.Port, 22)))
		add("key", login.KeyFile)
	}
	return strings.Join(parts, " ")
}

func describeHosts(hosts []listing.Host) (lines []string) {
	for _, h := range hosts {
		lines = append(lines, describeHost(h))
	}
	return lines
}

func describe(l listing.Listing) []string {
	lines := describeHosts(l.Hosts)
	for _, e := range l.Endpoints {
		lines = append(lines, fmt.Sprint("endpoint ", e.Url, e.From, e.OfCluster))
	}
	for _, r := range l.ClusterRanges {
		lines = append(lines, strings.ToLower(strings.TrimPrefix(r.Kind.String(), "CLUSTER_RANGE_KIND_"))+" "+r.Cidr)
	}
	for _, vip := range l.VIPs {
		lines = append(lines, "vip "+vip)
	}
	if l.APIPort != 0 {
		lines = append(lines, fmt.Sprint("api ", l.APIPort))
	}
	return append(lines, l.Remarks...)
}

func expect(t *testing.T, got, want []string) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func loadText(text string) (listing.Listing, error) {
	return Load([]string{"-"}, strings.NewReader(text))
}

func mustLoad(t *testing.T, text string) listing.Listing {
	t.Helper()
	l, err := loadText(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func readSample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// writeFiles makes a working directory of pairs of a name and a text.
func writeFiles(t *testing.T, pairs ...string) (names []string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(pairs, 2) {
		if err := os.MkdirAll(filepath.Dir(pair[0]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(pair[0], []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		names = append(names, pair[0])
	}
	return names
}

var samples = map[string][]string{
	"kubespray/hosts.ini": {
		"cp1 ip=192.0.2.1,2001:db8::1 other=203.0.113.1 roles=control-plane,etcd,k8s_cluster,kube_control_plane ssh=core@203.0.113.1:22 key=~/.ssh/cluster",
		"cp2 aka=cp2.example.com ip=192.0.2.2 other=198.51.100.2 roles=control-plane,etcd,k8s_cluster,kube_control_plane ssh=core@cp2.example.com:22 key=~/.ssh/cluster",
		"w08 ip=192.0.2.8 roles=k8s_cluster,kube_node,worker ssh=worker@w08:2222 key=~/.ssh/cluster",
		"w10 roles=k8s_cluster,kube_node,worker ssh=worker@w10:2222 key=~/.ssh/cluster",
		"w12 roles=k8s_cluster,kube_node,worker ssh=worker@w12:2222 key=~/.ssh/cluster",
		"racka roles=k8s_cluster,kube_node,worker ssh=ops@racka:22 key=~/.ssh/cluster",
		"rackb roles=k8s_cluster,kube_node,worker ssh=ops@rackb:22 key=~/.ssh/cluster",
		"192.0.2.50 other=192.0.2.50 roles=new_nodes,worker state=candidate ssh=root@192.0.2.50:22",
		"2001:db8::51 other=2001:db8::51 roles=new_nodes,worker state=candidate ssh=root@2001:db8::51:2200",
		"endpoint tcp://192.0.2.100:8383[all] true",
		"pods 10.233.64.0/18", "services 10.233.0.0/18", "vip 192.0.2.100", "api 7443",
		"testdata/kubespray/hosts.ini:2: passed over bastion, as a bastion, a load balancer or the local machine and no node of the cluster",
	},
	"k3s.yml": {
		"vm1 roles=control-plane,k3s_cluster,server,zone_a ssh=zone@127.0.0.1:2201",
		"vm2 roles=control-plane,k3s_cluster,server ssh=debian@127.0.0.1:2202",
		"192.0.2.11 other=192.0.2.11 roles=agent,client,k3s_cluster,worker,zone_a ssh=agent@192.0.2.11:22",
		"192.0.2.12 other=192.0.2.12 roles=agent,client,k3s_cluster,worker ssh=agent@192.0.2.12:22",
		"pods 10.42.0.0/16", "pods fd00:42::/56",
		"testdata/k3s.yml:31: passed over proxy, as a bastion, a load balancer or the local machine and no node of the cluster",
	},
	"hosts.txt": {
		"n1.example.com aka=n1 ip=192.0.2.1,2001:db8::1 ssh=@192.0.2.1:22",
		"n2 ip=192.0.2.2 ssh=@192.0.2.2:22",
		"n3 ssh=core@n3:2222", "n4 ssh=core@n4:2222",
		"192.0.2.5 other=192.0.2.5",
		"testdata/hosts.txt:1: passed over localhost and ip6-allnodes, as a loopback or multicast entry and no node of the cluster",
		"testdata/hosts.txt:5: passed over n1-ipmi, as a management controller and no node of the cluster",
	},
	"hosts.csv": {
		"n1 ip=192.0.2.1 roles=control-plane,etcd,master mac=00:00:5e:00:53:01 state=joined ssh=@192.0.2.1:22",
		"n2 ip=192.0.2.2 roles=worker state=candidate ssh=@192.0.2.2:22",
		`testdata/hosts.csv:1: passed over 3 columns: "idrac ip", "username" and "password"`,
		"testdata/hosts.csv:4: passed over front, as a bastion or a load balancer and no node of the cluster",
	},
}

func TestSamples(t *testing.T) {
	for name, want := range samples {
		t.Run(name, func(t *testing.T) {
			l, err := Load([]string{"testdata/" + name}, nil)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, describe(l), want)
		})
	}
}

func TestWaysOfSavingGiveOneResult(t *testing.T) {
	ways := map[string]func(string) string{
		"BOM":        func(s string) string { return "\ufeff" + s },
		"CRLF":       strings.NewReplacer("\n", "\r\n").Replace,
		"CR":         strings.NewReplacer("\n", "\r").Replace,
		"indented":   func(s string) string { return "  " + strings.ReplaceAll(s, "\n", "\n  ") },
		"upper case": strings.ToUpper,
		"UTF-16": func(s string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return encoded
		},
	}
	result := func(t *testing.T, text string) []string {
		return strings.Split(strings.ToLower(strings.Join(describe(mustLoad(t, text)), "\n")), "\n")
	}
	for name := range samples {
		for way, save := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				text := readSample(t, name)
				expect(t, result(t, save(text)), result(t, text))
			})
		}
	}
}

func TestOneHostInManyForms(t *testing.T) {
	for _, text := range []string{
		"n1 192.0.2.1", "192.0.2.1 n1", "n1,192.0.2.1", "NAME  IP\nn1  192.0.2.1", "# name, ip\nn1 192.0.2.1",
		"n1 ip=192.0.2.1 ansible_host=192.0.2.1",
		"name;ip\n\nn1;192.0.2.1\n;\n",
		"sep=|\nname|ip\nn1|192.0.2.1",
		"Cluster: east\nhostname\tIPv4 address\nn1\t192.0.2.1",
		"  Cluster: east\n  Date: 1 May\n\n  name,ip\n  n1,192.0.2.1",
		"all:\n  vars:\n    note: |\n      name,ip\n      n2,192.0.2.2\n  hosts:\n    n1: {ip: 192.0.2.1, ansible_host: 192.0.2.1}",
		"Hosts,,\n,,\n#,Node,Internal IP\n1,n1,192.0.2.1",
		"name,ip,Provisioning IP,BMC address,Management IP\nn1,192.0.2.1,198.51.100.1,198.51.100.2,198.51.100.3",
		",Host,BMC,\nname,ip,ip,mac\nn1,192.0.2.1,198.51.100.1,00:00:5e:00:53:01",
		`{"_meta": {"hostvars": {"n1": {"ip": {"__ansible_unsafe": "192.0.2.1"}, "ansible_host": "192.0.2.1"}}}, "ungrouped": {"hosts": ["n1"]}}`,
	} {
		t.Run(text, func(t *testing.T) {
			expect(t, describeHosts(mustLoad(t, text).Hosts), []string{"n1 ip=192.0.2.1 ssh=@192.0.2.1:22"})
		})
	}
}

func TestReadings(t *testing.T) {
	for _, c := range []struct {
		text string
		want []string
	}{
		{"Hostname\nn1\nn2", []string{"n1", "n2"}},
		{"[a:b]-[1:1]:23", []string{"a-1 ssh=@a-1:23", "b-1 ssh=@b-1:23"}},
		{"server\nagent", []string{"server", "agent"}},
		{"a ansible_host=hv ansible_port=1\nb ansible_host=hv ansible_port=2\nhv", []string{"a ssh=@hv:1", "b ssh=@hv:2", "hv"}},
		{"[masters]\nn1 ansible_connection=local", []string{"n1 roles=control-plane,masters"}},
		{"[mons]\nn1\n[lb]\nn1\n[web_servers]\nn2", []string{"n1 roles=lb,mon,mons", "n2 roles=web_servers"}},
		{"[nomad_servers]\nn1\n[swarm-managers]\nn2", []string{"n1 roles=nomad_servers,server", "n2 roles=manager,swarm-managers"}},
		{"[masters]\nn1\n[masters:vars]\nopenshift_master_cluster_hostname=api.example.com\nopenshift_portal_net=172.30.0.0/16", []string{
			"n1 roles=control-plane,masters", "endpoint tcp://api.example.com:8443[all] true", "services 172.30.0.0/16",
		}},
		{"all:\n  hosts:\n    n1:\n      ip: !vault hunter2\n      ansible_host: '{{ x }}'", []string{
			"n1",
			"stdin:5: ansible_host is ignored, as only Ansible can evaluate or decrypt it; write the value out to have it used",
			"stdin:4: ip is ignored, as only Ansible can evaluate or decrypt it; write the value out to have it used",
		}},
	} {
		t.Run(c.text, func(t *testing.T) { expect(t, describe(mustLoad(t, c.text)), c.want) })
	}
}
