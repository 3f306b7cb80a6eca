package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Owners returns who listens on each port. It reads the descriptors of every process.
func Owners(ctx context.Context, ports []port.Port) ([]*pb.PortOwners, error) {
	sockets := map[string]port.Port{} // by the target of a descriptor's link
	for _, protocol := range each.Distinct(ports, func(p port.Port) pb.Protocol { return p.Protocol }) {
		listeners, err := Listeners(protocol)
		if err != nil {
			return nil, err
		}
		for _, l := range listeners {
			if p := (port.Port{Protocol: protocol, Number: l.Addr.Port()}); slices.Contains(ports, p) {
				sockets[fmt.Sprintf("socket:[%d]", l.inode)] = p
			}
		}
	}

	holders, denied := map[port.Port][]*pb.Process{}, false
	for _, pid := range processIDs() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		held, err := heldPorts(pid, sockets)
		denied = denied || errors.Is(err, fs.ErrPermission)
		for _, p := range held {
			process := describeProcess(pid)
			if !slices.ContainsFunc(holders[p], func(other *pb.Process) bool { return other.GetName() == process.GetName() }) {
				holders[p] = append(holders[p], process)
			}
		}
	}
	return each.Map(ports, func(p port.Port) *pb.PortOwners {
		switch {
		case len(holders[p]) > 0:
			return &pb.PortOwners{Processes: holders[p]}
		case denied:
			return &pb.PortOwners{Unknown: "the agent may not look into every process, which takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"}
		default:
			return &pb.PortOwners{Unknown: "no process that the agent can see holds the socket"}
		}
	}), nil
}

// processIDs lists the lowest first, which tends to put a server before its workers.
func processIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc") // Without it, no process can be seen.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func heldPorts(pid int, sockets map[string]port.Port) (held []port.Port, err error) {
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, err := os.ReadDir(folder)
	for _, descriptor := range descriptors {
		target, err := os.Readlink(folder + descriptor.Name())
		if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		if p, wanted := sockets[target]; wanted {
			held = append(held, p)
		}
	}
	return held, err
}

func describeProcess(pid int) *pb.Process {
	folder := fmt.Sprintf("/proc/%d/", pid)
	return &pb.Process{Name: words.Clean(readText(folder + "comm")), Pid: uint32(pid), Unit: words.Clean(unitOf(readText(folder + "cgroup")))}
}

// unitOf returns the innermost unit in systemd's hierarchy of a cgroup file: see cgroups(7).
func unitOf(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "name=systemd" {
			continue
		}
		for _, name := range slices.Backward(strings.Split(fields[2], "/")) {
			if strings.HasSuffix(name, ".service") || strings.HasSuffix(name, ".scope") {
				return name
			}
		}
	}
	return ""
}
