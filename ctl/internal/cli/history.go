package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// history is the runs that a probemesh-server has stored.
type history struct{ server }

// list returns the latest runs, the newest first. A limit of zero is all.
func (h history) list(cmd *cobra.Command, limit uint32) (*pb.ListRunsResponse, error) {
	const largestPage = 1000
	list := &pb.ListRunsResponse{More: true}
	return list, h.ask(cmd, func(ctx context.Context, client pb.HistoryServiceClient) error {
		for request := (&pb.ListRunsRequest{Limit: largestPage}); list.GetMore() && (limit == 0 || uint32(len(list.GetRuns())) < limit); {
			if limit > 0 {
				request.Limit = limit - uint32(len(list.GetRuns()))
			}
			page, err := client.ListRuns(ctx, request)
			if err != nil {
				return err
			}
			list.Runs, list.More, list.Volatile = append(list.Runs, page.GetRuns()...), page.GetMore(), page.GetVolatile()
			list.SetAside = page.GetSetAside()
			if len(page.GetRuns()) == 0 {
				break
			}
			request.Before = list.Runs[len(list.Runs)-1].GetSequence()
		}
		return nil
	})
}

func (h history) get(cmd *cobra.Command, run string) (*pb.Report, error) {
	report := new(pb.Report)
	err := h.ask(cmd, func(ctx context.Context, client pb.HistoryServiceClient) error {
		stream, err := client.GetRun(ctx, &pb.GetRunRequest{Run: run})
		if err != nil {
			return err
		}
		return receive(stream, func(event *pb.GetRunResponse) { proto.Merge(report, event.GetReportPart()) })
	})
	if err == nil && report.GetFormat() > evidence.Format {
		err = fmt.Errorf("run %s: %w", report.GetId(), errNewerReport(report))
	}
	return report, err
}

func (h history) ask(cmd *cobra.Command, exchange func(context.Context, pb.HistoryServiceClient) error) error {
	err := h.call(cmd.Context(), 0, func(ctx context.Context, conn *rpc.Conn) error {
		return exchange(ctx, pb.NewHistoryServiceClient(conn))
	})
	return (&job{cmd: cmd}).statusOf(err)
}
