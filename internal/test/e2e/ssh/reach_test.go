package ssh

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestFaultIsDiagnosedWithTheInventorysLogins(t *testing.T) {
	s := newSite(t, 2, "")
	s.WriteFile("config", knownHosts+"IdentityFile none\n")
	s.serve(1, 22, `echo 'echo Welcome; printf "no newline"; echo grumble >&2' >/home/admin/.bashrc`)
	s.serve(2, 2222)
	s.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	s.WriteFile("hosts.ini", `[all]
cp ansible_host=192.0.2.1 ansible_user=admin
w ansible_host=192.0.2.2 ansible_user=root ansible_port=2222
[all:vars]
ansible_ssh_private_key_file=`+lab.SSHKey+"\n")

	blocked := lab.Finding{Code: "firewall-block", Node: "w", Port: "6443/tcp"}
	if lab.HasBPF() { // A guest agent asks the kernel too.
		blocked.Text = "NETFILTER_DROP"
	}
	s.report("check", "--ssh", "--inventory", "hosts.ini", "--port", "6443,8472/udp", "--probe-timeout", "300ms").
		WantErrors(blocked).WantPaths(lab.Paths{Passed: 6, Failed: 2})
	s.start("plan", "--port", "6443", "-i", "hosts.ini", "--ssh").Wait().WantStatus(0).WantOutput(lab.Data(2))
	s.report("probe", "--ssh", "cp", "w", "-i", "hosts.ini", "--port", "8472/udp").WantPass()
}

func TestJumpHostAndEachHostsOwnSSHPort(t *testing.T) {
	s := newSite(t, 2, "Host 198.51.100.2\nProxyJump 192.0.2.1\n") // The operator has no route there.
	s.serve(1, 22)
	s.serve(2, 2222)
	s.Node(1).Firewall(lab.Input).Drop(lab.TCP(2222))
	s.Node(2).Firewall(lab.Input).Drop(lab.TCP(22))

	report := s.report("matrix", "--ssh", "192.0.2.1,root@198.51.100.2:2222").WantPass().WantPaths(lab.Paths{Passed: 4})
	wantNote(t, report, "No cluster port", "SSH")
	if port := report.Node("n2").GetHost().GetControlPort(); port != 2222 {
		t.Errorf("n2 was checked on port %d", port)
	}
	s.report("probe", "--ssh", "192.0.2.1,198.51.100.2:2222", "n1", "198.51.100.2").WantPass()
}

func TestDegradedHostsAreCheckedAndSayWhy(t *testing.T) {
	s := newSite(t, 2, "")
	lab.Need(t, "busybox")
	s.serve(1, 22, "mount -o remount,bind,noexec /tmp", "mount -t tmpfs -o size=1m tmpfs /var/tmp", "mount -o remount,bind,ro /dev/shm")
	s.serve(2, 22, `mkdir /run/disk/bin; cp "$(command -v busybox)" /run/disk/bin; /run/disk/bin/busybox --install -s /run/disk/bin`,
		"echo 'SetEnv PATH=/run/disk/bin' >>/etc/ssh/sshd_config")

	report := s.report("matrix", "--port", "22,8472/udp", "--ssh", "novice@192.0.2.1", "--ssh", "192.0.2.2").WantPaths(lab.Paths{Passed: 4, Unchecked: 4})
	wantNote(t, report, "without root on n1", "password is required")
	wantNote(t, report, "without root on n2", "sudo is not installed")
	saved := s.WriteFile("report.json", s.start("matrix", "--ssh=192.0.2.1,192.0.2.2", "--ssh-sudo", "never", "-o", "json").Wait().Stdout)
	wantNote(t, s.Operator.Run(s.CtlPath(), "explain", saved, "-o", "json").Report(), "without root on n1 and n2", "never")
}

func TestGuestsAreCheckedAgainstAMesh(t *testing.T) {
	s := newSite(t, 3, "Host second\nHostName 192.0.2.2\n")
	s.Node(1).StartAgent()
	s.Node(2).StartAgent()
	s.Ctl().AwaitNodes(2)
	member := s.Node(1).StartSSHD(22)
	s.Node(2).StartSSHD(22)
	s.serve(3, 22)
	s.WriteFile("hosts.ini", "[all]\nfirst ansible_host=192.0.2.1\nsecond\nnew ansible_host=192.0.2.3\n")
	check := []string{"check", "--ssh", "-i", "hosts.ini", "--port", "6443", "--mesh", s.Seed, "--token-file", trust.OperatorFile}

	s.report(check...).WantPass().WantPaths(lab.Paths{Passed: 12})
	if strings.Contains(member.Log(), "Accepted") {
		t.Errorf("a member was logged in to:\n%s", member.Log())
	}

	// A member must not pass for a new host that has its name, or that is behind one of its ports.
	s.WriteFile("hosts.ini", "[all]\nn1 ansible_host=192.0.2.3\n")
	s.report(check...).WantErrors(lab.Finding{Code: "name-conflict", Node: "n1", Text: "192.0.2.3"})
	s.WriteFile("hosts.ini", "[all]\nn1 ansible_host=192.0.2.3 ansible_user=nobody\n")
	s.report(append([]string{"probe", "n1", "n2"}, check[1:]...)...).WantErrors(lab.Finding{Code: "node-unreachable", Text: "nobody@192.0.2.3"})
	s.Operator.Nft(`table ip detour { chain out { type nat hook output priority -100
		tcp dport 2222 dnat to 192.0.2.3:22; ip daddr 192.0.2.9 dnat to 192.0.2.2; }; }`)
	s.WriteFile("hosts.ini", "[all]\nnew ansible_host=192.0.2.1 ansible_port=2222\nn2 ansible_host=192.0.2.9\n")
	s.report(check...).WantPass().WantPaths(lab.Paths{Passed: 12})
}

func TestHostThatIsStillStartingIsWaitedFor(t *testing.T) {
	s := newSite(t, 1, "Host f\nHostName 192.0.2.1\nStdinNull yes\nSessionType none\nRequestTTY force\n") // An alias for a tunnel.
	s.serve(1, 22)
	shut := s.Node(1).Firewall(lab.Input).Reset(lab.TCP(22))
	ctl := s.Operator.Start("env", "PROBEMESH_SSH=f", "PROBEMESH_SSH_CONFIG=config", s.CtlPath(), "nodes", "--wait", "1m")
	s.Await("the first attempt", func() bool { return shut.Packets() > 0 })
	shut.Remove()
	ctl.Wait().WantStatus(0).WantOutput("n1")
}
