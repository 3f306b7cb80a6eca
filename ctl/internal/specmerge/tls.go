package specmerge

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// withTLS has the API asked whether it is ready, and the cluster's other endpoints for a handshake.
// They all speak TLS, and a balancer accepts a connection whether or not it has a backend.
func withTLS(endpoints []*pb.ExternalEndpoint) []*pb.ExternalEndpoint {
	for _, endpoint := range endpoints {
		switch socket, plain := strings.CutPrefix(endpoint.GetUrl(), "tcp://"); {
		case plain && endpoint.GetKubernetesApi():
			endpoint.Url = "https://" + socket + "/readyz"
		case plain && endpoint.GetOfCluster():
			endpoint.Url = "tls://" + socket
		}
	}
	return endpoints
}
