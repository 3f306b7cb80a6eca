package kube

import (
	"flag"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

var update = flag.Bool("update", false, "rewrite the .want files")

// planted stands wherever a sample has a secret, or a value that might be one.
const planted = "PLANTED"

func parse(t testing.TB, file, text string) []yamlfile.Value {
	t.Helper()
	documents, err := yamlfile.Parse(file, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return documents
}

func samples(t testing.TB) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/*")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	texts := map[string]string{}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return filepath.Ext(path) == ".want" || filepath.Base(path) == "fuzz" }) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(path)] = string(text)
	}
	return texts
}

// describe prints every field of a listing that is set.
func describe(l listing.Listing) string {
	var b strings.Builder
	line := func(label string, value any) {
		if text := fmt.Sprint(value); !slices.Contains([]string{"", "[]", "0", "NODE_STATE_UNSPECIFIED"}, text) {
			fmt.Fprintln(&b, label, text)
		}
	}
	for _, h := range l.Hosts {
		line(h.Origin+": host", h.Name)
		line("  aliases", h.Aliases)
		line("  roles", h.Roles)
		line("  state", h.State)
		line("  addresses", h.Addresses)
		line("  other", h.OtherAddresses)
		for _, nic := range h.Nics {
			fmt.Fprintf(&b, "  nic %q %q %v inspected=%t boots=%t\n", nic.Name, nic.Mac, nic.Addresses, nic.Inspected, nic.Boots)
		}
		line("  trouble", h.Trouble)
	}
	for _, n := range l.Networks {
		fmt.Fprintf(&b, "%s: network %s %s\n", n.Origin, n.Name, n.Cidr)
	}
	for _, e := range l.Endpoints {
		fmt.Fprintf(&b, "%s: endpoint %s from %v ofCluster=%t\n", e.Origin, e.Url, e.From, e.OfCluster)
	}
	for _, r := range l.ClusterRanges {
		fmt.Fprintf(&b, "%s: range %s %s\n", r.Origin, r.Cidr, r.Kind)
	}
	line("vips", l.VIPs)
	line("api port", l.APIPort)
	for _, remark := range l.Remarks {
		line("remark", remark)
	}
	return b.String()
}

func TestSamples(t *testing.T) {
	for name, text := range samples(t) {
		t.Run(name, func(t *testing.T) {
			documents := parse(t, name, text)
			if !Recognises(documents) {
				t.Error("not recognised")
			}
			l, err := Read(documents)
			if err != nil {
				t.Fatal(err)
			}
			got, path := describe(l), filepath.Join("testdata", name+".want")
			if !strings.Contains(text, planted) || strings.Contains(strings.ToUpper(got), planted) {
				t.Errorf("the sample must hold a secret, and the listing must not:\n%s", got)
			}
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestSmallDocuments(t *testing.T) {
	const node = `metadata: {name: a}, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}`
	for _, c := range []struct{ name, text, has, lacks string }{
		{"an item without a kind", `{kind: List, items: [{` + node + `}]}`, "addresses [192.0.2.1]", "remark"},
		{"a bare array", `[{kind: Node, ` + node + `}]`, "addresses [192.0.2.1]", "remark"},
		{"lower case", `{kind: node, ` + strings.ToLower(node) + `}`, "addresses [192.0.2.1]", "remark"},
		{"a Node without addresses", `{kind: Node, metadata: {name: a}}`, "by name alone", "addresses ["},
		{
			"an endpoint at the first node",
			"{kind: InitConfiguration, localAPIEndpoint: {advertiseAddress: 192.0.2.1}}\n---\n{kind: ClusterConfiguration, controlPlaneEndpoint: 192.0.2.1}",
			"tcp://192.0.2.1:6443", "vips",
		},
		{
			"a join beside the founding",
			"kind: InitConfiguration\n---\n{kind: JoinConfiguration, discovery: {bootstrapToken: {apiServerEndpoint: api}}}",
			"ofCluster=true", "host",
		},
		{
			"two API ports",
			"{kind: InitConfiguration, localAPIEndpoint: {bindPort: 1}}\n---\n{kind: JoinConfiguration, controlPlane: {localAPIEndpoint: {bindPort: 2}}}",
			"only 1 is checked", "api port 2",
		},
		{
			"a template",
			`{kind: InitConfiguration, nodeRegistration: {name: "{{ name }}"}, localAPIEndpoint: {advertiseAddress: 192.0.2.1}}`,
			"host 192.0.2.1", "{{",
		},
		{
			"a joined Machine whose Node fails",
			`{kind: Machine, metadata: {name: a}, status: {phase: Running, nodeRef: {name: b}, conditions: [{type: NodeReady, status: "False"}]}}`,
			"trouble Machine is in phase Running: NodeReady is False", "CANDIDATE",
		},
		{"a cloud", `{baseDomain: example.com, metadata: {name: a}, platform: {aws: {}}, networking: {machineCIDR: 192.0.2.0/24}}`, "network machine", "endpoint"},
		{"one node", `{baseDomain: example.com, metadata: {name: a}, platform: {none: {}}, controlPlane: {replicas: 1}}`, "api.a.example.com", "api-int"},
		{"an unknown address type", `{kind: Node, metadata: {name: a}, status: {addresses: [{type: IP, address: 192.0.2.1}]}}`, "no known type", "192.0.2.1"},
		{"a misspelt role", `{kind: AgentConfig, hosts: [{hostname: a, role: mister}]}`, "this role is not master", "roles"},
		{"only a rendezvous", `{kind: AgentConfig, rendezvousIP: 192.0.2.1}`, "addresses [192.0.2.1]", "worker"},
		{"a rendezvous by DHCP", `{kind: AgentConfig, rendezvousIP: 192.0.2.1, hosts: [{hostname: a}]}`, "no host has rendezvousIP", "addresses ["},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, err := Read(parse(t, "f", c.text))
			if got := describe(l); err != nil || !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
				t.Errorf("want %q and no %q; got error %v and\n%s", c.has, c.lacks, err, got)
			}
		})
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "the inventory is empty",
		"{kind: List, items: []}":            "f:1: the list is empty; check the context",
		"{kind: Secret, data: {a: PLANTED}}": "f:1: nothing here tells of nodes (found Secret); give the output of",
		"{kind: 'a: PLANTED'}":               "found a document without a kind",
		"{apiVersion: postgresql.cnpg.io/v1, kind: Cluster}":                                                      "(found Cluster)",
		"{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: a}}":                                      "(found Node)",
		"{kind: ClusterConfiguration}":                                                                            "f:1: it names no node, endpoint or range",
		"{kind: Node}":                                                                                            "f:1: this Node has no metadata.name",
		"{kind: List, items: [{metadata: {name: a}}]}":                                                            "f:1: this object has no valid kind",
		"kind: ClusterConfiguration\n---\napiVersion: kubeadm.k8s.io/v1beta4":                                     "f:3: this object has no valid kind",
		"{apiVersion: kubeadm.k8s.io/v1beta4, kind: InitConfig}":                                                  "f:1: kubeadm has no kind InitConfig",
		"{kind: NodeList, items: [{metadata: {name: a}}, PLANTED]}":                                               "f:1: this Node has no metadata.name",
		"{kind: NodeList, metadata: {continue: PLANTED}}":                                                         "f:1: this is only one page",
		"kind: Node\nmetadata: {name: a}\nkind: Node\nmetadata: {name: b}":                                        "f:3: kind is given twice",
		"{kind: InitConfiguration, localAPIEndpoint: {bindPort: PLANTED}}":                                        "f:1: this is not a port",
		"{kind: ConfigMap, data: {ClusterConfiguration: '*PLANTED'}}":                                             "f:1: ClusterConfiguration is not one YAML document",
		"{kind: ClusterConfiguration, controlPlaneEndpoint: 'user:PLANTED'}":                                      "f:1: controlPlaneEndpoint does not give a host and port",
		"{kind: Machine, metadata: {name: a}, status: {phase: Deleting}}":                                         "f:1: Machine a is being deleted",
		"{kind: MachineList, items: [{metadata: {name: a, namespace: x}},\n{metadata: {name: a, namespace: y}}]}": "f:2: two namespaces",
	} {
		_, err := Read(parse(t, "f", text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), planted) {
			t.Errorf("%s\ngot %v\nwant %s", text, err, want)
		}
	}
}

func TestOtherInventoriesAreNotRecognised(t *testing.T) {
	for _, text := range []string{
		"", "a b c", "[a, b]",
		"all: {hosts: {a: {kind: vm}}}",
		"{kind: {hosts: {a: }}, items: {hosts: {b: }}}",
		`{"_meta": {"hostvars": {}}, "items": ["a"]}`,
		"[{name: a, kind: vm}]",
	} {
		if Recognises(parse(t, "f", text)) {
			t.Errorf("recognised %s", text)
		}
	}
}

func TestMessagesArePointedToAndNotQuoted(t *testing.T) {
	for status, want := range map[string]string{
		"{failureReason: CreateError, failureMessage: login as root with PLANTED failed}": "CreateError (see the message at f:1)",
		"{errorMessage: PLANTED}":                    "(see the message at f:1)",
		"{failureReason: 'curl -u a:PLANTED fails'}": "(see the message at f:1)",
		"{failureReason: CreateError}":               "CreateError",
	} {
		l, err := Read(parse(t, "f", "{kind: Machine, metadata: {name: a}, status: "+status+"}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := l.Hosts[0].GetTrouble(); got != "Machine is not ready: "+want {
			t.Errorf("%s gives %q, want %q", status, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range samples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := yamlfile.Parse("f", []byte(text))
		if err != nil || !Recognises(documents) {
			return
		}
		l, err := Read(documents)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("an error without an origin: %v", err)
		}
		for _, h := range l.Hosts {
			if h.Name == "" || utf8.RuneCountInString(h.Trouble) > longestTrouble || words.Clean(h.Trouble) != h.Trouble {
				t.Errorf("a faulty record: %v", h)
			}
			for _, address := range slices.Concat(h.Addresses, h.OtherAddresses, l.VIPs) {
				if addr, _ := netip.ParseAddr(address); !addr.IsGlobalUnicast() {
					t.Errorf("an unusable address: %q", address)
				}
			}
		}
		for _, e := range l.Endpoints {
			if u, err := url.Parse(e.Url); err != nil || u.User != nil || u.Port() == "" {
				t.Errorf("a faulty endpoint: %q", e.Url)
			}
		}
	})
}

// BenchmarkLargeList reads nodes with as many labels and images as real ones have.
func BenchmarkLargeList(b *testing.B) {
	const nodes = 5000
	var labels, items []string
	for i := range 20 {
		labels = append(labels, fmt.Sprintf(`"example.com/label-%d": "value"`, i))
	}
	images := slices.Repeat([]string{`{"names": ["example.com/image@sha256:` + strings.Repeat("0", 64) + `", "example.com/image:1"], "sizeBytes": 1}`}, 50)
	for i := range nodes {
		items = append(items, fmt.Sprintf(
			`{"metadata": {"name": "n%d", "labels": {%s}}, "status": {"addresses": [{"type": "InternalIP", "address": "2001:db8::%[1]x"}], "images": [%[3]s]}}`,
			i, strings.Join(labels, ",\n"), strings.Join(images, ",\n")))
	}
	text := `{"kind": "NodeList", "items": [` + strings.Join(items, ",\n") + "]}"
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if l, err := Read(parse(b, "f", text)); err != nil || len(l.Hosts) != nodes {
			b.Fatalf("%d hosts, error %v", len(l.Hosts), err)
		}
	}
}
