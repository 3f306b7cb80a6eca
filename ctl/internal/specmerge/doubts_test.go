package specmerge

import (
	"os"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// runOnSoundHosts returns the report of a run in which every probe arrives.
func runOnSoundHosts(t *testing.T, s *pb.Spec, prefixes ...string) *pb.Report {
	t.Helper()
	var hosts []*pb.Host
	for i, record := range s.GetNodes() {
		hosts = append(hosts, fixture.Host(record.GetName(), fixture.NIC("eth0", prefixes[i])))
	}
	report, err := fixture.Run(hosts, &pb.Request{Spec: s})
	if err == nil {
		err = diagnose.Conclude(report)
	}
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestPortsThatCannotBeKnownAreNotPassed(t *testing.T) {
	const ovn, port = "kube_network_plugin: kube-ovn", "kube_apiserver_port: '{{ vault_port }}'"
	for _, c := range []struct{ hosts, settings, profiles, doubt string }{
		{kubesprayHosts, ovn, "", "main.yml:1: the pod network's ports are not checked, as no profile is known for kube_network_plugin kube-ovn"},
		{kubesprayHosts, ovn, "cilium", ""},
		{kubesprayHosts, ovn, "kubespray", ""},
		{kubesprayHosts, `kube_network_plugin: "{{ lookup('env', 'CNI') }}"`, "", "main.yml:1: kube_network_plugin is ignored"},
		{kubesprayHosts, `kube_network_plugin: "{{ lookup('env', 'CNI') }}"`, "flannel", ""},
		{kubesprayHosts, "calico_wireguard_enabled: '{{ a if b else c }}'", "", "calico_wireguard_enabled is ignored"},
		{kubesprayHosts, port, "", "kube_apiserver_port is ignored"},
		{kubesprayHosts, port, "flannel", "kube_apiserver_port is ignored"},
		{kubesprayHosts, port, "kubespray flannel", ""},
		{kubesprayHosts, "{kube_pods_subnet: '{{ vault_range }}', ansible_user: '{{ vault_user }}'}", "", ""},
		{k3sHosts, "extra_server_args: --flannel-backend=none", "", "no profile is known for flannel-backend none"},
		{k3sHosts, "server_config_yaml: '{{ vault_config }}'", "", "server_config_yaml is ignored"},
		{k3sHosts, "server_config_yaml: '{{ vault_config }}'", "k3s", ""},
		{rke2Hosts, "rke2_server_options: ['{{ vault_option }}']", "", "rke2_server_options is ignored"},
	} {
		t.Run(c.settings+" "+c.profiles, func(t *testing.T) {
			s := readDeployment(t, Files{Profiles: strings.Fields(c.profiles)}, c.hosts, c.settings).Spec
			// The fixture answers no exchange.
			for _, rule := range s.GetRules() {
				rule.Ports = each.Map(rule.GetPorts(), func(p string) string { return strings.TrimSuffix(p, "/tls") })
			}
			report, want := runOnSoundHosts(t, s, "192.0.2.1/24", "192.0.2.2/24"), pb.Result_RESULT_INCONCLUSIVE
			if c.doubt == "" {
				want = pb.Result_RESULT_PASS
			}
			if notes := strings.Join(report.GetNotes(), "\n"); report.GetSummary().GetResult() != want || !strings.Contains(notes, c.doubt) {
				t.Errorf("got %v, with\n%s", report.GetSummary(), notes)
			}
		})
	}
}

func TestThePlaybooksOwnVariablesRaiseADoubt(t *testing.T) {
	readDeployment(t, Files{}, kubesprayHosts, "kube_apiserver_port: 8443")
	if err := os.Mkdir("group_vars", 0o700); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"kube_network_plugin: cilium": 1, "{ntp_enabled: true, kube_apiserver_port: 8443}": 0} {
		if err := os.WriteFile("group_vars/all.yml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		gathered, err := Files{Inventories: []string{"prod"}}.Read(nil)
		if err != nil || len(gathered.Spec.GetDoubts()) != want {
			t.Errorf("%s: got %q, %v", text, gathered.Spec.GetDoubts(), err)
		}
	}
}
