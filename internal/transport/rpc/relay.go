package rpc

import (
	"bytes"
	"context"
	"net"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// RelayChunk is the most that one message of a relay carries: a whole TLS record.
const RelayChunk = 17 << 10

// ConnectThrough is Connect by way of the agent at the other end of relay.
func ConnectThrough(ctx context.Context, relay *Conn, address string) (net.Conn, error) {
	lasting, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	stream, err := pb.NewAgentServiceClient(relay).Relay(lasting)
	if err == nil {
		_ = stream.Send(&pb.RelayRequest{Part: &pb.RelayRequest_Address{Address: address}}) // Recv has the verdict.
		_, err = stream.Recv()
	}
	if err != nil {
		hangUp()
		return nil, relay.Cause(err)
	}

	near, far := net.Pipe()
	go func() {
		defer hangUp()
		Splice(far, func(data []byte) error {
			return stream.Send(&pb.RelayRequest{Part: &pb.RelayRequest_Data{Data: data}})
		}, func() ([]byte, error) {
			response, err := stream.Recv()
			return response.GetData(), err
		})
	}()
	return near, nil
}

// Splice joins a connection to a stream until either ends, and closes the connection. It reads no
// faster than the other side takes, so it holds one chunk each way. The caller must then end the
// stream, which frees a receive that is still waiting.
func Splice(conn net.Conn, send func([]byte) error, receive func() ([]byte, error)) {
	defer conn.Close()
	go func() {
		defer conn.Close()
		for {
			data, err := receive()
			if err != nil {
				return
			}
			if _, err := conn.Write(data); err != nil {
				return
			}
		}
	}()
	for buffer := make([]byte, RelayChunk); ; {
		n, err := conn.Read(buffer)
		if n > 0 && send(bytes.Clone(buffer[:n])) != nil || err != nil {
			return
		}
	}
}
