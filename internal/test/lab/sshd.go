package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// The users of a host that runs sshd. Their key is in the file SSHKey.
const (
	Admin  = "admin"  // may use sudo with no password
	Novice = "novice" // may not
)

// The files for ssh in the lab's folder.
const (
	SSHKey     = "id_ed25519"
	KnownHosts = "known_hosts" // has the key of every lab host
)

// SSHDisk is where a host's other programs see the temporary folders and homes of its SSH users.
const SSHDisk = "/run/disk"

// furnish gives sshd an /etc, homes and temporary folders of its own, in its own mount namespace.
const furnish = `set -e
mkdir -p /run/etc/pam.d /run/etc/ssh /run/sshd
cp host_key id_ed25519.pub /run/etc/ssh
cp -a /etc/ld.so.cache /etc/alternatives /run/etc
chmod 644 /run/etc/ssh/id_ed25519.pub
mount --bind /run/etc /etc
cd /etc
printf '%s\n' root:x:0:0::/home/root:/bin/sh sshd:x:100:100::/run/sshd:/bin/false \
	admin:x:1001:1001::/home/admin:/bin/bash novice:x:1002:1002::/home/novice:/bin/sh >passwd
printf '%s:*:1::::::\n' root admin novice >shadow
printf '%s\n' root:x:0: admin:x:1001: novice:x:1002: >group
printf '%s: files\n' passwd group shadow hosts >nsswitch.conf
printf '%s required pam_permit.so\n' auth account session >pam.d/other
printf '%s\n' 'Defaults !fqdn' 'admin ALL=(ALL) NOPASSWD: ALL' 'novice ALL=(ALL) ALL' >sudoers
echo '127.0.0.1 localhost' >hosts
echo 'Permission denied (to all who are not invited).' >banner
printf '%s\n' 'HostKey /etc/ssh/host_key' 'AuthorizedKeysFile /etc/ssh/id_ed25519.pub' 'Banner /etc/banner' \
	'PasswordAuthentication no' 'KbdInteractiveAuthentication no' 'PidFile none' 'KexAlgorithms curve25519-sha256' >ssh/sshd_config
chmod -R go-w .
chmod 440 sudoers
for folder in /tmp /var/tmp /var/lib /dev/shm /home; do
	install -d -m 1777 /run/disk$folder
	mount --bind /run/disk$folder $folder
done
chmod 755 /home
for user in root admin novice; do install -d -o $user /home/$user; done
`

// StartSSHD runs the OpenSSH server on the host, with the users root, Admin and Novice. setup is
// shell commands that change what those users find, and touch nothing of the machine's /etc, /home
// or temporary folders. It needs real root.
func (h *Host) StartSSHD(port uint16, setup ...string) *Process {
	l := h.lab
	l.t.Helper()
	Need(l.t, "ssh", "ssh-keygen", "sshd", "sudo")
	if users, _ := os.ReadFile("/proc/self/uid_map"); strings.HasSuffix(string(users), " 1\n") {
		l.t.Skipf("sshd needs several users, and this user namespace has one; run as root")
	}
	l.writeSSHKeys()
	h.Must("sh", "-c", `mkdir "$0" && mount -t tmpfs -o mode=755 tmpfs "$0"`, SSHDisk)
	sshd, _ := sandbox.LookPath("sshd")
	script := furnish + strings.Join(setup, "\n") + fmt.Sprintf("\nexec %s -D -e -p %d", sshd, port)
	server := h.Start("unshare", "--mount", "sh", "-c", script)
	server.daemon = true
	server.AwaitLog("Server listening")
	return server
}

func (l *Lab) writeSSHKeys() {
	l.t.Helper()
	if _, err := os.Stat(filepath.Join(l.Dir, SSHKey)); err == nil {
		return
	}
	for _, name := range []string{SSHKey, "host_key"} {
		l.Operator.Must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
	}
	l.WriteFile(KnownHosts, "* "+l.Operator.Must("cat", "host_key.pub"))
}
