package inventory

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// usualRolesOf writes each host's name with the roles that profiles know.
func usualRolesOf(l listing.Listing) string {
	var hosts []string
	for _, h := range l.Hosts {
		roles := slices.DeleteFunc([]string{listing.ControlPlane, listing.Etcd, listing.Worker, "gpu"}, func(role string) bool { return !slices.Contains(h.Roles, role) })
		hosts = append(hosts, h.Name+"="+strings.Join(roles, "+"))
	}
	return strings.Join(hosts, " ")
}

func TestSheetsAsPeopleKeepThem(t *testing.T) {
	const header, three = "Hostname,IP,Role\n", "a=control-plane b=control-plane c=worker"
	for _, c := range []struct{ text, want, remark string }{
		{"# Hostname,IP,Role\na,192.0.2.1,master\nb,192.0.2.2,master\nc,192.0.2.3,worker", three, ""},
		{"#name;role\nMasters;\na;\nb;\nWorkers;\nc;", three, "taken for a heading"},
		{"# name,ip,role,mac\nname,role\na,master\nb,master\nc,worker", three, ""},
		{"# name,ip,role\na 192.0.2.1", "a=", ""},
		{"# IP\tHostname\tAlias\n127.0.0.1\tlocalhost\n192.0.2.1\ta", "a=", "localhost"},

		{"No,Hostname,Role\n1,a,master\n2,b,master\n#3,c,worker", three, "passed over 1 column"},
		{"#,Hostname,Role\n#1,a,master\n# 2,b,master\n#N/A,c,worker", three, ""},
		{header + "a,192.0.2.1,master\n#n2,192.0.2.2,master\n# 3 more will come\n#4", "a=control-plane", "passed over n2, as a row that begins with #"},
		{"ip,name\n192.0.2.1,a\n#192.0.2.2,b", "a=", "passed over b"},

		{header + "Control plane,,\na,192.0.2.1,master\nb,192.0.2.2,\nWorkers,,\nc,192.0.2.3,", three, "taken for a heading"},
		{"name,ip\n--- Master nodes (2) ---,\na,192.0.2.1\nb,192.0.2.2\nWorkers:\nc,192.0.2.3\nLoad balancers,\nd,192.0.2.4", three, "passed over d"},
		{header + "Rack 1,,\na,192.0.2.1,master\nServers,,\nb,192.0.2.2,", "a=control-plane b=", "a heading that names no role"},
		{"cores,ip,name\n(n),-,-\n,,Masters\n4,192.0.2.1,a\n4,192.0.2.2,b\n8,,Workers\n8,192.0.2.3,c\n16,,Total", three, "as a total"},
		{"name,role\na,ｍａｓｔｅｒ\nb,master\nc,worker", three, ""},
		{"name,ip\na,192.0.2.1\nnode2,\ndb,", "a= node2= db=", ""},

		{header + "a,192.0.2.1,master\nb,192.0.2.2,ditto\nc,192.0.2.3,worker", three, ""},
		{header + "a,192.0.2.1,worker\nb,192.0.2.2,\nc,192.0.2.3", "a=worker b=worker c=worker", "taken to be the same"},
		{header + "a,192.0.2.1,master\nb,192.0.2.2,-\nc,192.0.2.3,", "a=control-plane b= c=", ""},
		{header + "a,192.0.2.1,\nb,192.0.2.2,", "a= b=", ""},
		{"name,role,group\na,master,gpu\nb,worker,", "a=control-plane+gpu b=worker", "if the cells were merged"},

		{"name,role\na,worker (GPU)\nb,Worker (was a master)\nc,master [etcd]", "a=worker+gpu b=worker c=control-plane+etcd", ""},
		{"name,role\na,Master node\nb,Control Plane #2\nc,worker-1", three, ""},
		{"name,role\na,master & etcd\nb,etcd server\nc,worker - GPU", "a=control-plane+etcd b=etcd c=worker+gpu", ""},
		{"name,role\na,first-master\nb,additional_masters\nc,dc2-worker", three, ""},
		{"name,role\na,master\nb,mysql_master\nc,API VIP", "a=control-plane b=", "passed over c"},
		{"name,role\na,master\nb,mastre", "a=control-plane b=", "did you mean master?"},
	} {
		t.Run(c.text, func(t *testing.T) {
			l := mustLoad(t, c.text)
			expect(t, []string{usualRolesOf(l)}, []string{c.want})
			if remarks := strings.Join(l.Remarks, "\n"); !strings.Contains(remarks, c.remark) || c.remark == "" && remarks != "" {
				t.Errorf("remarks: %q, want %q", remarks, c.remark)
			}
		})
	}
}

func TestSheetsThatCouldMeanTwoThings(t *testing.T) {
	for text, want := range map[string]string{
		"name,role\na,master\nb,\nc,worker":                    `stdin:3: the cell under "role" is empty and the one above is not, as when cells are merged`,
		"role,name\ndb,a\n,b":                                  `stdin:3: the cell under "role" is empty`,
		"name,ip,state\na,192.0.2.1,joined\nb,192.0.2.2,":      `stdin:3: the cell under "state" is empty`,
		"name,role,group\na,master,east\nb,,east":              `stdin:3: the cell under "role" is empty`,
		"name,ip\na,192.0.2.1\n#3,192.0.2.3":                   `stdin:3: the cell under "name" is not a host name`,
		"name,ip\na,192.0.2.1\nnode 3,":                        `stdin:3: the cell under "name" is not a host name`,
		"name,ip\na,192.0.2.1\nb;192.0.2.2":                    `stdin:3: the cell under "name" is not a host name`,
		"name,ip\na,192.0.2.1\nStorage,":                       "stdin:3: the row has one cell, which may be a host or a heading",
		"name,ip\na,192.0.2.1\nmaster,":                        "stdin:3: the row has one cell, which may be a host or a heading",
		"name,ip\nMasters,\na,192.0.2.1\nRack 2,\nb,192.0.2.2": "stdin:5: the row has no role, and its heading names none",
	} {
		if _, err := loadText(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWhatPastingAddsIsIgnored(t *testing.T) {
	for _, text := range []string{
		"```yaml\nall:\n  hosts: {a: {}}\n```\n", "all:\n\u00a0\u00a0hosts:\u00a0{a: {}}",
		"// exported\n{\"all\": {\"hosts\": {\"a\": {}}}}", "\x1b[32ma\x1b[0m",
	} {
		expect(t, describeHosts(mustLoad(t, text).Hosts), []string{"a"})
	}
}
