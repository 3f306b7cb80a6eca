package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

const (
	noHosts  = "stdin: it lists no hosts; add them, or remove the # before them"
	notHost  = "this is no host name or address; write one such as node1, 192.0.2.1 or node[01:12]"
	badRange = "stdin:1: the host range is not valid; write it from low to high, with ends of one width if they are padded, as in [01:12], [a:f] or [1:9:2]"
	bigRange = "stdin:1: the host range stands for more than the limit of 10000 hosts; narrow it"
	badLine  = "a line of a host list must be a name, an address or both; for more columns, use CSV with a header such as name,ip,role"
	unknown  = "stdin: " + unknownFormat
)

var refusals = map[string]string{
	"# nothing\n":                    "stdin: it is empty but for any comments; list the hosts in it, or check the command that wrote it",
	"#!/usr/bin/env python3\n":       "stdin: it is a program, and probemesh runs no inventory script; " + pipeFromAnsible,
	"plugin: aws_ec2":                "stdin: it configures an inventory plugin, which only Ansible can run; " + pipeFromAnsible,
	"$ANSIBLE_VAULT;1.1;AES256\n61":  "stdin: ansible-vault encrypted it; pipe `ansible-vault view FILE` into --inventory -",
	"profiles: [kubeadm]":            "stdin: it looks like a probemesh spec; give it with -f instead of --inventory",
	"PK\x03\x04\x00":                 "stdin: it is not text; save it as UTF-8, and a spreadsheet as CSV",
	"NAME  STATUS  ROLES  AGE\nn1 x": "stdin:2: this is no whole row of kubectl's table; if a terminal wrapped or cut it, pipe `kubectl get nodes -o wide` into --inventory -",

	"Dear all, the nodes are ready.": unknown,
	"nameserver 192.0.2.53":          unknown,
	"two words":                      unknown,
	"name,age\nalice,30":             unknown,
	"- hosts: all\n  tasks: []":      unknown,
	"TOKEN=hunter2":                  unknown,
	"192.0.2.0/24":                   unknown,

	"[workers]\n# n1":                    noHosts,
	"name,ip\n":                          noHosts,
	`{"all": {"children": ["workers"]}}`: noHosts,

	"n[9:1]":                    badRange,
	"n[01:100]":                 badRange,
	"n[1:2:0]":                  badRange,
	"n[0:99999999999999999999]": bigRange,
	"n[1:200]x[1:200]":          bigRange,
	"a[1:9000]\nb[1:9000]":      "stdin:2: there are more hosts than the limit of 10000; list only the cluster's nodes",
	"[g]\na[1:9000]\nb[1:9000]": "stdin:3: there are more hosts than the limit of 10000; list only the cluster's nodes",
	"n1:70000":                  "stdin:1: the port after the host is not from 1 to 65535; correct it",

	"n1\n192.0.2.300":                "stdin:2: " + notHost,
	"n1\n-oProxyCommand":             "stdin:2: " + notHost,
	"n1\nroot:hunter2@n2":            "stdin:2: " + notHost,
	"n1\nn2 192.0.2.2 198.51.100.2":  "stdin:2: " + badLine,
	"n1\n192.0.2.2,n2,hunter2":       "stdin:2: " + badLine,
	"127.0.0.1:2201\n127.0.0.1:2202": "stdin:2: 127.0.0.1 has another SSH port at stdin:1; if these are two machines, put a name before each",

	"[g]\nansible_password=hunter2":    "stdin:2: " + notHost,
	"[g]\nn1 password=my hunter2":      "stdin:2: in an Ansible inventory only name=value may follow a host; put quotes around a value with spaces",
	"[g]\nn1 password='hunter2":        "stdin:2: the line ends within quotes or after a backslash; close the quotes, and keep each host on one line",
	"[g]\nn1 ip=hunter2":               "stdin:2: the value of ip is not an IP address; correct it",
	"[g]\nn1\n[g:vars]\nhunter2":       "stdin:4: a line of a vars section must be name=value; if this is a host, move it under its [group]",
	"[g]\nn1\n[my group]":              "stdin:3: the section's heading is not valid; write [group], [group:children] or [group:vars], without spaces",
	"[g:child]":                        "stdin:1: the section's kind is not known; write [group], [group:children] or [group:vars]",
	"[g]\nn1\n[h:children]\ngg":        "stdin:4: no section lists the hosts or children of the group named here; correct the name, or add the section",
	"[a:children]\nb\n[b:children]\na": "stdin:1: the group a is among its own children; break the loop",
	"a ip=192.0.2.1\nb ip=192.0.2.1":   "stdin:2: b has the address 192.0.2.1, and so has a (stdin:1); correct one of them, or list the machine under one name",
	"a api_port=1\nb api_port=2":       "stdin:2: the API port is 2 here and 1 at stdin:1; make them agree, or give each cluster its own inventory",

	"[kube_control_plane]\nn1 calico_ipip_mode=Nevr": "stdin:2: the value of calico_ipip_mode is not Always, CrossSubnet or Never; correct it",

	"all:\n  host:\n    n1:":             "stdin:2: the group all may hold only hosts, children and vars; check this key's spelling and indentation",
	"all:\n  hosts:\n    n1: hunter2":    `stdin:3: a host may hold only variables, as in "ansible_host: 192.0.2.1"; check the indentation`,
	"all:\n  vars:\n    token: *hunter2": "stdin: not valid YAML or JSON: a value that begins with * names no anchor; check the indentation, quotes and brackets near there",

	"name,ip\nn1,hunter2":            `stdin:2: the cell under "ip" is not an IP address; correct it, or remove the row if it is no host`,
	"name,ip\nn1,192.0.2.1,hunter2":  "stdin:2: the row has more cells than the header; put quotes around a cell that holds the separator",
	"name,role\n,worker":             "stdin:2: the row has no name or address; add one, or remove the row",
	"name,ip,IP\n":                   `stdin:1: two columns are headed "IP"; rename the one that is not the host's own`,
	"host,note\nn1,\"open\nn2,other": "stdin:2: a quoted cell runs on into the next rows; close its quotes",
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range refusals {
		t.Run(text, func(t *testing.T) {
			_, err := loadText(text)
			expectError(t, err, want)
		})
	}
}

func TestPathsThatAreNoInventory(t *testing.T) {
	writeFiles(t, "dir/prod/hosts", "n1")
	_, err := Load([]string{"dir"}, nil)
	expectError(t, err, "dir: the folder holds no Ansible inventory, only prod; name the file or the folder that lists the hosts")
	_, err = Load([]string{"absent"}, nil)
	expectError(t, err, "absent: no such file or directory")
}

// The seeds reach every parser.
func FuzzLoad(f *testing.F) {
	for name := range samples {
		f.Add(readSample(f, name))
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := loadText(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "stdin") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		names := map[string]bool{}
		for _, h := range l.Hosts {
			if h.Name == "" || names[strings.ToLower(h.Name)] || strings.HasPrefix(h.Login.Host, "-") {
				t.Errorf("an odd or repeated host: %s", describeHost(h))
			}
			names[strings.ToLower(h.Name)] = true
		}
	})
}

func BenchmarkLargestInventory(b *testing.B) {
	text := fmt.Sprintf("[workers]\nn[1:%d] ansible_user=core", listing.MostHosts)
	for b.Loop() {
		if _, err := loadText(text); err != nil {
			b.Fatal(err)
		}
	}
}
