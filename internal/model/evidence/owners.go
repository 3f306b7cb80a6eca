package evidence

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// DescribeOwners says who holds a port, as "held by etcd (pid 812, etcd.service)".
func DescribeOwners(owners *pb.PortOwners) string {
	if len(owners.GetProcesses()) == 0 {
		return words.Clean("held by a process that could not be told: " + owners.GetUnknown())
	}
	return words.Clean("held by " + words.List(each.Map(owners.GetProcesses(), func(p *pb.Process) string {
		if p.GetUnit() == "" {
			return fmt.Sprintf("%s (pid %d)", p.GetName(), p.GetPid())
		}
		return fmt.Sprintf("%s (pid %d, %s)", p.GetName(), p.GetPid(), p.GetUnit())
	})))
}
