package run

import (
	"context"
	"net"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// way is how an agent may be reached.
type way struct {
	address string
	through *relay // nil if it is direct
}

func (w way) connect(ctx context.Context) (net.Conn, error) {
	if w.through == nil {
		return rpc.Connect(ctx, w.address)
	}
	return rpc.ConnectThrough(ctx, w.through.conn, w.address)
}

// hops returns the names of the relays, from the coordinator's end.
func (w way) hops() []string {
	if w.through == nil {
		return nil
	}
	return append(w.through.hops(), w.through.host.GetName())
}

// contact is the result of trying a way.
type contact struct {
	way
	meeting
	conn *rpc.Conn
	err  error
}

func (c contact) proto() *pb.Contact {
	message := &pb.Contact{Address: c.address, Relays: c.hops()}
	if c.err != nil {
		message.Error = words.Clean(c.err.Error())
	}
	return message
}

// describe asks whichever agent is at the end of a way about its host. It signals on connected,
// without waiting, when only the agent's answer is left to come.
func (r *run) describe(ctx context.Context, by way, connected chan<- struct{}) contact {
	conn, err := rpc.DialVia(func(ctx context.Context) (net.Conn, error) {
		socket, err := by.connect(ctx)
		if err == nil {
			select {
			case connected <- struct{}{}:
			default:
			}
		}
		return socket, err
	}, r.Identity.DialAgent())
	if err != nil {
		return contact{way: by, err: err}
	}
	met, err := meet(ctx, conn)
	if err != nil {
		conn.Close()
		return contact{way: by, err: err}
	}
	return contact{way: by, conn: conn, meeting: met}
}

// connections is those that a run keeps open. Any of them may carry others, so they end together.
type connections struct {
	mu   sync.Mutex
	open []*rpc.Conn
}

func (c *connections) add(conn *rpc.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = append(c.open, conn)
}

func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		conn.Close()
	}
	c.open = nil
}
