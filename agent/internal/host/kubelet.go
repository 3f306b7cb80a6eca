package host

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// RunsKubelet reports whether a kubelet runs on this host. Its health port shows it to an agent in
// a container, which sees no processes, and shows the kubelet that is built into k3s.
func RunsKubelet() bool {
	const healthPort = 10248
	listeners, _ := Listeners(pb.Protocol_PROTOCOL_TCP)
	if slices.ContainsFunc(listeners, func(l Listener) bool { return l.Addr.Port() == healthPort }) {
		return true
	}
	proc, err := os.Open("/proc")
	if err != nil {
		return false
	}
	defer proc.Close()
	own, _ := os.Readlink("/proc/self/ns/net")
	entries, _ := proc.Readdirnames(0)
	ofKernel := kernelThreads(int(proc.Fd()))
	return slices.ContainsFunc(entries, func(pid string) bool {
		if pid[0] < '0' || pid[0] > '9' || ofKernel[pid] || !isNamed(int(proc.Fd()), pid, "kubelet") {
			return false
		}
		theirs, err := os.Readlink("/proc/" + pid + "/ns/net")
		return err != nil || theirs == own // Only root may look at root's namespaces.
	})
}

// kernelThreads returns the IDs of what, on a server without pods, is nearly all the processes: a
// dozen for each processor. A container sees none of them.
func kernelThreads(proc int) map[string]bool {
	threads := map[string]bool{}
	if isNamed(proc, "2", "kthreadd") {
		for pid := range strings.FieldsSeq(readText("/proc/2/task/2/children")) {
			threads[pid] = true
		}
	}
	return threads
}

// isNamed takes three system calls for a process, which is a fraction of what os.ReadFile takes. A node has thousands.
func isNamed(proc int, pid, name string) bool {
	fd, err := unix.Openat(proc, pid+"/comm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var comm [32]byte
	n, err := unix.Read(fd, comm[:])
	return err == nil && string(comm[:n]) == name+"\n"
}
