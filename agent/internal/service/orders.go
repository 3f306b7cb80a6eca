package service

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
)

// obeyAll answers each order of a stream, until the coordinator ends it or one fails.
func obeyAll[Order, Result any](stream grpc.BidiStreamingServer[Order, Result], obey func(context.Context, *Order) (*Result, error)) error {
	for {
		order, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		result, err := obey(stream.Context(), order)
		if err != nil {
			return err
		}
		if err := stream.Send(result); err != nil {
			return err
		}
	}
}
