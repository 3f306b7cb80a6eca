package specmerge

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// withTLS has the cluster's own endpoints asked for a handshake. They all speak TLS, and a
// balancer accepts a connection whether or not it has a backend.
func withTLS(endpoints []*pb.ExternalEndpoint) []*pb.ExternalEndpoint {
	for _, endpoint := range endpoints {
		if socket, plain := strings.CutPrefix(endpoint.GetUrl(), "tcp://"); plain && endpoint.GetOfCluster() {
			endpoint.Url = "tls://" + socket
		}
	}
	return endpoints
}
