package ssh

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestHostsThatRefuseAreFindingsAndTheRestAreChecked(t *testing.T) {
	s := newSite(t, 3, "Host stranger\nHostName 192.0.2.3\nUserKnownHostsFile /dev/null\n")
	s.serve(1, 22)
	s.serve(2, 22)
	s.serve(3, 22, "for folder in /tmp /var/tmp /dev/shm /home; do mount -o remount,bind,noexec $folder; done",
		"sed -i '/^novice/s|/bin/sh|/usr/sbin/nologin|' /etc/passwd")
	s.Node(3).Firewall(lab.Input).Drop(lab.TCP(2201))
	s.Node(3).Link("mgmt0").AddAddress("192.0.2.4/24", "192.0.2.5/24", "192.0.2.6/24", "192.0.2.7/24")
	s.Node(2).Link("mgmt0").AddAddress("192.0.2.8/24")

	unreachable := func(node, text string) lab.Finding {
		return lab.Finding{Code: "node-unreachable", Node: node, Text: text}
	}
	s.report("matrix", "--port", "6443", "--network", lab.DataNetwork, "--ssh-timeout", "3s", "--ssh",
		"192.0.2.1,192.0.2.2,192.0.2.3,stranger,nobody@192.0.2.4,192.0.2.5:2200,192.0.2.6:2201,novice@192.0.2.7,192.0.2.8").WantErrors(
		lab.Finding{Code: "agent-denied", Node: "192.0.2.3", Text: "can hold it are mounted noexec"},
		lab.Finding{Code: "agent-denied", Node: "192.0.2.7", Text: "account is currently not available"},
		unreachable("stranger", "known_hosts"),
		unreachable("192.0.2.4", "--ssh-key"),
		unreachable("192.0.2.5", "the connection is refused"),
		unreachable("192.0.2.6", "got no answer"),
		unreachable("192.0.2.8", "checked once, as n2"),
	).WantPaths(lab.Paths{Passed: 2})
}

func TestDemandsThatAHostCannotMeet(t *testing.T) {
	s := newSite(t, 2, "")
	s.serve(1, 22)
	s.serve(2, 22, "hostname n1")
	s.report("nodes", "--ssh", "novice@192.0.2.1", "--ssh-sudo", "always").
		WantErrors(lab.Finding{Code: "agent-denied", Text: "password is required"})
	s.WriteFile("probemesh-agent", "not a program")
	s.report("nodes", "--ssh", "192.0.2.1", "--agent-dir", ".").
		WantErrors(lab.Finding{Code: "agent-denied", Text: "probemesh-agent-linux-"})
	s.report("nodes", "--ssh", "192.0.2.1,192.0.2.2").WantErrors(lab.Finding{Code: "name-conflict", Node: "n1", Text: "192.0.2.2"})
}

// No policy can be loaded for one namespace, so a chmod that does nothing gives SELinux's error.
func TestEnforcingSELinuxIsNamed(t *testing.T) {
	s := newSite(t, 1, "")
	s.serve(1, 22, "mount --bind /bin/true /bin/chmod", "mount -t tmpfs tmpfs /sys/fs; mkdir /sys/fs/selinux; echo 1 >/sys/fs/selinux/enforce",
		"for folder in /var/tmp /dev/shm /home; do mount -o remount,bind,noexec $folder; done")
	s.report("nodes", "--ssh", "192.0.2.1").
		WantErrors(lab.Finding{Code: "agent-denied", Text: "SELinux is enforcing"}).
		WantErrors(lab.Finding{Code: "agent-denied", Text: "/tmp: Permission denied"})
}

func TestBadUsage(t *testing.T) {
	s := newSite(t, 0, "")
	lab.Need(t, "ssh")
	for _, variable := range []string{"ansible_host=-oProxyCommand=false", "ansible_user=-v", "ansible_user='$(false)'"} {
		s.start("check", "--ssh", "--port", "22", "-i", s.WriteFile("hosts.ini", "[all]\nw1 "+variable+"\n")).Wait().WantComplaint(2, "hosts.ini:2")
	}
	for complaint, args := range map[string][]string{
		"--server":        {"--ssh", "192.0.2.1", "--server", "192.0.2.2"},
		"has no hosts":    {"--ssh"},
		"is empty":        {"--ssh", ""},
		"cannot be a hos": {"--ssh=-oProxyCommand=false"},
		"--ssh-user":      {"--ssh", "192.0.2.1", "--ssh-user=-v"},
		"--ssh-key":       {"--ssh", "192.0.2.1", "--ssh-key", "absent"},
		"--ssh-sudo":      {"--ssh", "192.0.2.1", "--ssh-sudo", "yes"},
		"unexpected":      {"--ssh", "192.0.2.1", "192.0.2.2"},
	} {
		s.start(append([]string{"matrix"}, args...)...).Wait().WantComplaint(2, complaint)
	}
}
