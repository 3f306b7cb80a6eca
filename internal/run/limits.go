package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// DefaultRate is in probes a second from each node. A sweep of ten ports on two networks keeps under it.
const DefaultRate = 20_000

func (r *run) rate() uint32 { return cmp.Or(r.report.GetRequest().GetRate(), DefaultRate) }

// checkPace sets the pace of the sweep, and refuses a run whose sweep alone would outlast its timeout.
// It could pass no path.
func (r *run) checkPace(ev *evidence.Evidence) error {
	if err := r.spareTables(ev); err != nil {
		return err
	}
	if r.report.GetRequest().GetRate() == 0 {
		return nil
	}
	paths := pathsFrom(ev, r.report.GetRows())
	for _, node := range ev.Nodes {
		if needed := timeToSend(paths[node], r.rate()); needed > r.timeout {
			return RequestError{fmt.Errorf("at --rate %d, the %d paths from %s take at least %s, and --timeout is %s; raise either",
				r.rate(), paths[node], node.GetName(), needed.Round(time.Millisecond), r.timeout)}
		}
	}
	return nil
}

func pathsFrom(ev *evidence.Evidence, rows []*pb.Row) map[*evidence.Node]int {
	paths := map[*evidence.Node]int{}
	for _, row := range rows {
		paths[ev.Endpoints[row.GetSource()].Node] += spans.Set(row.GetDestinations()).Len() * len(row.GetPorts())
	}
	return paths
}

func timeToSend(probes int, rate uint32) time.Duration {
	return time.Duration(probes) * time.Second / time.Duration(rate)
}

// checkDescriptors fails if a node was not reached for want of a socket here. That is no fault of the node.
func (r *run) checkDescriptors() error {
	starved := func(c *pb.Contact) bool {
		return strings.Contains(c.GetError(), syscall.EMFILE.Error()) // ENFILE's text begins alike.
	}
	if !slices.ContainsFunc(r.report.GetNodes(), func(n *pb.Node) bool { return n.GetHost() == nil && slices.ContainsFunc(n.GetContacts(), starved) }) {
		return nil
	}
	const perNode, others = 2, 64
	return fmt.Errorf("the coordinator ran out of file descriptors to reach %d nodes; raise its limit, as with `ulimit -n %d`",
		len(r.report.GetNodes()), perNode*len(r.report.GetNodes())+others)
}
