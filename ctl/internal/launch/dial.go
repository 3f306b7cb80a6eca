package launch

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// Dial connects to a guest that has taken the operator's agent token. Its streams carry one
// connection, and once that is over, calls fail with the words in ended.
func Dial(operator trust.Operator, output io.Reader, input io.WriteCloser, ended string) (*rpc.Conn, error) {
	carrier, _ := stdioconn.Conn(output, input)
	var used atomic.Bool
	return rpc.DialVia(func(context.Context) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errors.New(ended)
		}
		return carrier, nil
	}, operator.Identity().DialAgent())
}
