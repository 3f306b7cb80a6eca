package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// backendWait is how long the cluster's controller has to put the probe pods behind a Service.
	backendWait   = 30 * time.Second
	nodePortTries = 8
)

type portRange struct{ first, last int32 }

var usualNodePorts = portRange{30000, 32767}

// draw keeps to the upper half, since people pick their own NodePorts from the lower end.
func (r portRange) draw() int32 { return r.last - rand.Int32N((r.last-r.first)/2+1) }

// expose puts the probe pods that have an agent, and no others, behind the run's two Services.
func (l *Launch) expose(ctx context.Context, probed []*place) error {
	if err := l.client.demand(ctx, serviceRights); err != nil {
		return err
	}
	var idle []string
	for _, p := range each.Where(l.places, func(p *place) bool { return !p.hasProbePod() }) {
		idle = append(idle, pathOf(core, l.namespace, "pods")+"/"+p.probe.name)
	}
	if err := l.removeAll(ctx, each.Where(idle, func(path string) bool { return slices.Contains(l.made, path) })); err != nil {
		return err
	}
	if l.owners == nil { // Without a lease, they go when that pod is removed.
		pod := probed[0].probe.pod
		l.owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	}

	own, err := l.createWithNodePort(ctx)
	if err != nil {
		l.gap(pb.ClusterPart_CLUSTER_PART_NODE_PORT, err)
		if own, err = l.createService(ctx, l.service(0)); err != nil {
			return err
		}
	}
	local, localErr := l.createService(ctx, l.localService())
	if l.facts.Own, err = l.awaitBackends(ctx, own, probed); err != nil || localErr != nil {
		return errors.Join(err, localErr)
	}
	l.facts.LocalService, err = l.awaitBackends(ctx, local, probed)
	return err
}

func (l *Launch) createService(ctx context.Context, service *corev1.Service) (*corev1.Service, error) {
	made := new(corev1.Service)
	return made, l.create(ctx, pathOf(core, l.namespace, "services"), service.Name, service, made)
}

// createWithNodePort chooses the port itself. The API server knows only the ports of other Services,
// and a NodePort takes the clients of whatever else listens there on any node.
func (l *Launch) createWithNodePort(ctx context.Context) (*corev1.Service, error) {
	allowed := usualNodePorts
	for range nodePortTries {
		number := allowed.draw()
		if l.inUse(ctx, uint16(number)) {
			continue
		}
		service, err := l.createService(ctx, l.service(number))
		if err == nil {
			return service, nil
		}
		_, bounds, outside := strings.Cut(err.Error(), "The range of valid ports is ")
		if !outside && !strings.Contains(err.Error(), "already allocated") {
			return nil, err
		}
		var told portRange
		if n, _ := fmt.Sscanf(bounds, "%d-%d", &told.first, &told.last); n == 2 && 0 < told.first && told.first <= told.last {
			allowed = told
		}
	}
	return nil, fmt.Errorf("no port from %d to %d was found to be free on every node", allowed.first, allowed.last)
}

// inUse reports whether a port is held or forwarded on any host, or an agent fails to say.
func (l *Launch) inUse(ctx context.Context, number uint16) bool {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	request := &pb.InspectPortsRequest{Ports: port.Protos([]port.Port{port.TCP(number), port.UDP(number)})}
	var used atomic.Bool
	var asking sync.WaitGroup
	for _, p := range each.Where(l.places, func(p *place) bool { return p.host.conn != nil }) {
		asking.Go(func() {
			if response, err := pb.NewAgentServiceClient(p.host.conn).InspectPorts(ctx, request); err != nil || len(response.GetPorts()) > 0 {
				used.Store(true)
			}
		})
	}
	asking.Wait()
	return used.Load()
}

func (l *Launch) awaitBackends(ctx context.Context, service *corev1.Service, probed []*place) (*pb.ClusterService, error) {
	wanted := each.Set(each.Map(probed, func(p *place) string { return p.probe.name }))
	deadline := time.Now().Add(backendWait)
	for delay := 100 * time.Millisecond; time.Now().Before(deadline); delay = min(2*delay, 2*time.Second) {
		described, err := l.client.withBackends(ctx, service)
		if err != nil || maps.Equal(wanted, each.Set(each.Map(described.GetBackends(), (*pb.ClusterBackend).GetPod))) {
			return described, err
		}
		pause(ctx, delay)
	}
	return nil, fmt.Errorf("after %s, the EndpointSlices of %s did not list the probe pods; see whether kube-controller-manager runs", backendWait, service.Name)
}
