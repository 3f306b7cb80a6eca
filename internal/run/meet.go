package run

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// meeting is what the first call to an agent tells.
type meeting struct {
	host     *pb.Host
	mismatch error // which program to upgrade, if the agent has another protocol
}

func meet(ctx context.Context, conn *rpc.Conn) (meeting, error) {
	var header metadata.MD
	response, err := pb.NewAgentServiceClient(conn).DescribeHost(ctx, new(pb.DescribeHostRequest), grpc.Header(&header))
	if err != nil {
		return meeting{}, conn.Cause(err)
	}
	return meeting{response.GetHost(), rpc.ToAgent.CheckAnswer(header)}, nil
}

// newAgent takes an agent of another protocol out of the run at once. Its host stays in the
// report, so that its paths count as unchecked.
func (m meeting) newAgent(node *pb.Node, conn *rpc.Conn) *agent {
	if m.mismatch == nil {
		return &agent{node: node, conn: conn, client: pb.NewAgentServiceClient(conn)}
	}
	node.Interruption = m.mismatch.Error()
	return &agent{node: node, conn: conn, client: pb.NewAgentServiceClient(rpc.Mismatched{Conn: conn, Reason: m.mismatch})}
}
