package inventory

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

const vault = "$ANSIBLE_VAULT;1.1;AES256\n6162"

func mustLoadFolder(t *testing.T, files ...string) listing.Listing {
	t.Helper()
	writeFiles(t, files...)
	l, err := Load([]string{"."}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// runAnsible returns what one of Ansible's programs prints.
func runAnsible(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir(), "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1")
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, printed)
	}
	return printed
}

func TestAFoldersFilesShareTheirGroupsAsInAnsible(t *testing.T) {
	ours := mustLoadFolder(t,
		"10-hosts", "[masters]\ncp ansible_user=early\n[racks]\nw[1:2]",
		"20-more.yml", "workers: {children: {racks: {hosts: {w3: }}}}\nall: {hosts: {cp: {ansible_user: late}}}",
		"30-groups", "[nodes:children]\nworkers\n[workers:vars]\nansible_port=2222",
		"hosts.bak", "[masters]\ngone",
		"group_vars/racks/ssh.yml", "ansible_user: rack",
		"host_vars/w2.yml", "ip: 192.0.2.2")
	theirs := mustLoad(t, string(runAnsible(t, "ansible-inventory", "--list", "-i", ".")))
	expect(t, slices.Sorted(slices.Values(describe(ours))), slices.Sorted(slices.Values(describe(theirs))))
}

func TestSecretsInAFolderAreNeitherNeededNorShown(t *testing.T) {
	l := mustLoadFolder(t,
		"inventory.ini", "[workers]\nw",
		"vault_pass", "hunter2",
		"credentials/key.creds", "hunter2",
		"site.yml", "- hosts: all",
		"group_vars/all/vault.yml", vault,
		"group_vars/all/main.yml", `ansible_become_password: "{{ vault_sudo }}"
ansible_user: "{{ sealed_user | default('guess') }}"
api_key: hunter2
ansible_ssh_extra_args: -o ProxyCommand="sshpass -p 'hunter2 x' nc --proxy-auth ann:hunter2 {{ api_key }} %h"`)
	expect(t, describe(l), []string{
		"w roles=worker,workers ssh=@w:22",
		"group_vars/all/vault.yml: passed over, as ansible-vault encrypted it",
		"group_vars/all/main.yml:2: ansible_user is ignored, as only Ansible can evaluate or decrypt it; write the value out to have it used",
		".: passed over site.yml and vault_pass, as no Ansible inventory file that can be read; give one that lists nodes its own --inventory",
	})
	expect(t, []string{l.Facts[0].GetValue()}, []string{`-o ProxyCommand="sshpass -p redacted nc --proxy-auth redacted {{ api_key }} %h"`})
	expect(t, l.Hosts[0].Login.Route.Options, []string{"-o", "ProxyCommand=sshpass -p 'hunter2 x' nc --proxy-auth ann:hunter2 hunter2 %h"})
}

func TestAFolderWhoseHostsOnlyAnsibleCanListIsRefused(t *testing.T) {
	for name, text := range map[string]string{"hosts": "#!/usr/bin/env python3", "aws_ec2.yml": "plugin: aws_ec2"} {
		writeFiles(t, name, text, "static.ini", "[workers]\nw")
		if _, err := Load([]string{"."}, nil); err == nil || !strings.HasPrefix(err.Error(), name) || !strings.Contains(err.Error(), pipeFromAnsible) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

const templateHosts = "[masters:children]\nlate\n[late]\nb.example.com\n[masters]\na.example.com number=7 ansible_host=192.0.2.1\n" +
	"[all:vars]\nsite={'name': 'east', 'ports': [22, 23]}\nnested=\"{{ site.name }}-{{ number }}\"\nloop=\"{{ loop }}{{ loop }}\"\n"

func renderedUser(t *testing.T, template string) (user string, remarks []string) {
	t.Helper()
	quoted, _ := json.Marshal(template)
	l := mustLoadFolder(t, "hosts", templateHosts, "host_vars/a.example.com", "ansible_user: "+string(quoted))
	return l.Hosts[1].Login.User, l.Remarks
}

func TestTemplatesAgreeWithAnsible(t *testing.T) {
	template := strings.Join([]string{
		"{{number}}", "{{ nested }}", "{{ site['ports'][1] }}", "{{ site.ports | first }}", "{{ inventory_hostname_short ~ '-' ~ number }}",
		"{{ absent | default(number) | int }}", "{{ site.absent | d('x') }}", "{{ number | default(1) }}", "{{ groups.masters.1 }}",
		"{{ hostvars[groups['masters'][0]]['ansible_host'] | default(groups['masters'][0]) }}",
		"{{ hostvars[groups['late'][0]].ansible_port | default(22) }}",
	}, ",")
	ours, _ := renderedUser(t, template)
	// The debug module contacts no host.
	printed := string(runAnsible(t, "ansible", "a.example.com", "-i", ".", "-c", "local", "-m", "debug", "-a", "var=ansible_user"))
	if ours == "" || !strings.Contains(printed, fmt.Sprintf("%q", ours)) {
		t.Errorf("we read %q, and Ansible %s", ours, printed)
	}
}

func TestTemplatesThatOnlyAnsibleCanRenderAreNotGuessed(t *testing.T) {
	for _, template := range []string{
		"{{ absent }}", "{{ loop }}", "{{ number + 1 }}", "{{ 'a' if number else 'b' }}", "{% if number %}a{% endif %}", "{{ number", "{{ }}",
		"{{ ansible_default_ipv4.address | default('a') }}", "{{ lookup('pipe', 'id') }}", "{{ lookup('env', 'PATH') }}",
		"{{ nested | upper }}", "{{ site.ports[2] }}", "x{{ site }}", "{{ " + strings.Repeat("(", 1<<16) + " }}",
	} {
		if user, remarks := renderedUser(t, template); user != "" || len(remarks) != 1 {
			t.Errorf("%.50s: got %q and %q", template, user, remarks)
		}
	}
}

func TestGroupsThatQualifyARole(t *testing.T) {
	for group, want := range map[string]string{
		"additional_masters": "control-plane", "k8s-masters-extra": "control-plane", "master2": "control-plane", "dc2_control_plane": "control-plane",
		"gpu_workers": "worker", "mysql_masters": "remark", "backup_servers": "", "celery_workers": "", "all_nodes": "",
	} {
		l := mustLoad(t, "[master]\na\n["+group+"]\nb")
		got := strings.Join(l.Hosts[1].Roles[1:], ",")
		if len(l.Remarks) == 1 && strings.Contains(l.Remarks[0], "the group "+group+" is not taken for the control plane") {
			got += "remark"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", group, got, want)
		}
	}
}

func TestHostsThatRunNoAgentAreLeftOut(t *testing.T) {
	expect(t, describe(mustLoad(t, `localhost
leaf ansible_connection=ansible.netcommon.network_cli
[workers]
w
win ansible_connection=winrm
[switches]
spine
[all:vars]
ansible_port=22`)), []string{
		"w roles=worker,workers ssh=@w:22",
		"stdin:1: passed over localhost, as a bastion, a load balancer or the local machine and no node of the cluster",
		"stdin:5: passed over win, as a Windows host, on which no agent runs",
		"stdin:2: passed over leaf and spine, as a network device, on which no agent runs",
	})
}

func TestAddressesOfAnAnsibleHost(t *testing.T) {
	l := mustLoad(t, `nat ip=192.0.2.1 access_ip=198.51.100.1 ansible_host=203.0.113.1
same ip=192.0.2.2 access_ip=192.0.2.2
bare ansible_host=192.0.2.3
vm1 ansible_host=192.0.2.4 ansible_port=2201 access_ip=198.51.100.4
vm2 ansible_host=192.0.2.4 ansible_port=2202 access_ip=198.51.100.4`)
	var got []string
	for _, h := range l.Hosts {
		got = append(got, fmt.Sprint(h.PublicAddresses, h.LoginAddress))
	}
	expect(t, append(got, l.Remarks...), []string{
		"[198.51.100.1]", "[]", "[]192.0.2.3", "[]", "[]", "stdin:5: the access_ip 198.51.100.4 is ignored, as vm1 and vm2 share it; give each its own",
	})
}

func TestANodesOwnAddressIsNoVirtualIP(t *testing.T) {
	l := mustLoad(t, "[server]\ncp ansible_host=192.0.2.1\n[all:vars]\nk3s_version=1\napiserver_endpoint={{ hostvars.cp.ansible_host }}\nextra_server_args=--node-ip {{ ansible_host }}")
	expect(t, describe(l), []string{"cp ip=192.0.2.1 roles=control-plane,server ssh=@192.0.2.1:22"})
}

func TestOnlyOptionsGoToSSH(t *testing.T) {
	for _, args := range []string{"jump", "-o", "-J jump reboot", "-- jump", "-o 'a"} {
		_, err := loadText("[all]\nw\n[all:vars]\nansible_ssh_common_args=" + args)
		expectError(t, err, "stdin:4: the value of ansible_ssh_common_args is not a list of ssh's options, with its quotes closed; correct it")
	}
	l := mustLoad(t, "[all]\nw\n[all:vars]\n"+`ansible_ssh_common_args="-4 -oPort=1 -o ProxyCommand=\"ssh -W %h:%p jump\""`)
	expect(t, l.Hosts[0].Login.Route.Options, []string{"-4", "-oPort=1", "-o", "ProxyCommand=ssh -W %h:%p jump"})
}

func TestAPlaybooksOwnVariablesAreNotPassedOverInSilence(t *testing.T) {
	writeFiles(t, "inventory/hosts", "[kube_control_plane]\ncp", "group_vars/all.yml", "kube_network_plugin: cilium")
	l, err := Load([]string{"inventory"}, nil)
	if err != nil || len(l.Remarks) != 1 || !strings.HasPrefix(l.Remarks[0], "group_vars: passed over") {
		t.Errorf("got %q, %v", l.Remarks, err)
	}
}
