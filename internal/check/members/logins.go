package members

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// loginFailures has the finding for each failure. The message takes the node's name, and TARGET in
// a remedy is its login.
var loginFailures = map[pb.LoginFailure]struct {
	code            finding.Code
	message, remedy string
}{
	pb.LoginFailure_LOGIN_FAILURE_OTHER: {finding.NodeUnreachable, "SSH to %s failed",
		"Find out with `ssh -v TARGET`. If a jump host drops connections, lower --ssh-parallel."},
	pb.LoginFailure_LOGIN_FAILURE_NAME: {finding.NodeUnreachable, "SSH to %s failed: a name does not resolve",
		"Correct the name, or give the host's address in the inventory or in your SSH configuration."},
	pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER: {finding.NodeUnreachable, "SSH to %s got no answer",
		"Check that the host is up, and that its SSH port is open to this machine or the jump host. If it is still starting, give --wait."},
	pb.LoginFailure_LOGIN_FAILURE_REFUSED: {finding.NodeUnreachable, "SSH to %s failed: the connection is refused",
		"Check the port, that sshd runs, and that no firewall rejects it. If the host is still starting, give --wait."},
	pb.LoginFailure_LOGIN_FAILURE_HOST_KEY: {finding.NodeUnreachable, "SSH to %s failed: a host key is unknown or has changed",
		"Verify the key's fingerprint and put it in known_hosts, such as by running `ssh TARGET` once."},
	pb.LoginFailure_LOGIN_FAILURE_AUTHENTICATION: {finding.NodeUnreachable, "SSH to %s failed: the user or the key is not accepted",
		"Give --ssh-user and --ssh-key, or load the key with ssh-add. A jump host takes both from your SSH configuration. No password or passphrase is asked for."},
	pb.LoginFailure_LOGIN_FAILURE_SAME_MACHINE: {finding.NodeUnreachable, "the login for %s leads to another node's machine",
		"Correct the address of one of them, or list the machine once."},
	pb.LoginFailure_LOGIN_FAILURE_NO_BINARY: {finding.AgentDenied, "there is no agent for the platform of %s",
		"Put that agent beside probemeshctl, or name its folder with --agent-dir. `make agents` builds them."},
	pb.LoginFailure_LOGIN_FAILURE_NOT_RUN: {finding.AgentDenied, "%s admits SSH, and would not run the agent",
		"Log in as a user who has a shell and a folder with room for a program, or install the agent and give --mesh."},
	pb.LoginFailure_LOGIN_FAILURE_NOEXEC: {finding.AgentDenied, "%s would not run the agent: the folders that can hold it are mounted noexec",
		"Set TMPDIR there to a folder that allows programs, or install the agent and give --mesh."},
	pb.LoginFailure_LOGIN_FAILURE_SELINUX: {finding.AgentDenied, "%s would not run the agent, and SELinux is enforcing there",
		"Confirm with `ausearch -m avc -ts recent`. Log in as an unconfined user, or install the agent and give --mesh."},
	pb.LoginFailure_LOGIN_FAILURE_FAPOLICYD: {finding.AgentDenied, "%s would not run the agent, and fapolicyd is running there",
		"Confirm with `ausearch -m fanotify -ts recent`. Install the agent, trust it with `fapolicyd-cli --file add`, and give --mesh."},
	pb.LoginFailure_LOGIN_FAILURE_SUDO: {finding.AgentDenied, "%s would not run the agent with sudo",
		"Let the user run sudo with no password, or log in as root. With --ssh-sudo auto, what needs no privilege is checked."},
}

func failedLogins(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		login := n.GetLogin()
		if login.GetFailure() == pb.LoginFailure_LOGIN_FAILURE_UNSPECIFIED || login.GetInPod() {
			continue
		}
		kind := cmp.Or(loginFailures[login.GetFailure()], loginFailures[pb.LoginFailure_LOGIN_FAILURE_OTHER])
		f := &finding.Finding{
			Code: kind.code, Where: finding.Place{Node: n.GetName()},
			Message:  fmt.Sprintf(kind.message, n.GetName()),
			Evidence: append([]string{"ssh was sent to " + login.GetTarget() + "."}, login.GetReasons()...),
			Remedy:   strings.ReplaceAll(kind.remedy, "TARGET", shell.Quote("ssh://"+login.GetTarget())),
		}
		if trouble := c.Member(n).Trouble(); trouble != "" {
			f.Evidence = append(f.Evidence, "Its record says: "+trouble)
		}
		found = append(found, f)
	}
	return found
}
