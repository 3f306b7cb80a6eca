package trust

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(l *lab.Lab, name string) string {
	return string(must(os.ReadFile(filepath.Join(l.Dir, name))))
}

func operator(l *lab.Lab) trust.Operator {
	return must(trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile)))
}

// onSeed returns the address of a port on node 1.
func onSeed(port int) string { return net.JoinHostPort(lab.Mgmt(1), strconv.Itoa(port)) }

// dial connects from the operator's workstation to a control port of node 1.
func dial(t *testing.T, l *lab.Lab, port int, secure credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient("passthrough:///"+onSeed(port), grpc.WithTransportCredentials(secure), rpc.WithProtocol(),
		grpc.WithContextDialer(func(ctx context.Context, target string) (net.Conn, error) { return l.Operator.Dial(ctx, "tcp", target) })))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func checkHealth(t *testing.T, conn *grpc.ClientConn) error {
	_, err := healthpb.NewHealthClient(conn).Check(t.Context(), new(healthpb.HealthCheckRequest))
	return err
}

// processes returns the /proc folders of the programs that run in a lab.
func processes(l *lab.Lab) (folders []string) {
	dir := must(filepath.EvalSymlinks(l.Dir))
	for _, folder := range must(filepath.Glob("/proc/[0-9]*")) {
		if cwd, _ := os.Readlink(folder + "/cwd"); cwd == dir {
			folders = append(folders, folder)
		}
	}
	return folders
}
