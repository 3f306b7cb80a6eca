package service

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/probemesh/probemesh/agent/internal/resolve"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	mostNames = 512
	// lookupsAtOnce is also how many names a silent server is asked before it is given up.
	lookupsAtOnce = 8
)

// ResolveNames implements pb.AgentServiceServer.
func (a *Agent) ResolveNames(ctx context.Context, request *pb.ResolveNamesRequest) (*pb.ResolveNamesResponse, error) {
	names := request.GetNames()
	if len(names) > mostNames {
		return nil, invalid("%d names are more than the limit of %d", len(names), mostNames)
	}
	for _, name := range names {
		if !topology.IsHostName(name) {
			return nil, invalid("%q is not a host name", name)
		}
	}
	options := resolve.Options{Patience: bounded(request.GetPatience()), Insist: request.GetInsist()}
	if options.Patience > 0 {
		a.Log.Info("resolve", "names", len(names))
	}
	looking := ctx
	if !options.Insist { // A server that is slow, and never silent, must not hold up the run either.
		var cancel context.CancelFunc
		looking, cancel = context.WithTimeout(ctx, options.Patience+options.Patience/2)
		defer cancel()
	}

	resolver, resolutions := resolve.New(a.HostEtc, options), make([]*pb.Resolution, len(names))
	var lookups errgroup.Group
	// Each look-up takes a few sockets, for which the runs' probes must not go short.
	lookups.SetLimit(min(max(descriptorLimit()/descriptorsPerRun, 1), lookupsAtOnce))
	for i, name := range names {
		lookups.Go(func() error {
			resolutions[i] = resolver.Lookup(looking, name)
			return nil
		})
	}
	response, err := &pb.ResolveNamesResponse{Resolutions: resolutions}, lookups.Wait()
	if request.GetCheckServers() {
		response.SilentServers = resolver.SilentServers(ctx)
	}
	return response, err
}
