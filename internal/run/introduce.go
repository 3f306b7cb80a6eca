package run

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/run/onlink"
	"github.com/probemesh/probemesh/internal/run/pace"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// lookUpWait bounds the search for the addresses of hosts that ssh will find by itself.
const lookUpWait = time.Second

// contactAll calls contact for each of some hosts, all at once, but for the neighbours that this host
// has yet to ask for. Those take turns, so that its own switch port keeps to the rate of ARP.
func (r *run) contactAll(ctx context.Context, stage pb.Stage, hosts []string, contact func(i int)) error {
	share := pace.ARPShare(r.report.GetRequest().GetArpRate())
	strangers, err := strangersAmong(ctx, hosts, share)
	if err != nil {
		return err
	}
	if err := r.checkARPWait(nil, pace.ARPWait(len(strangers), share), 0); err != nil {
		return err
	}
	var contacts sync.WaitGroup
	defer contacts.Wait()
	var mu sync.Mutex
	progress := &pb.Progress{Stage: stage, Total: uint32(len(hosts))}
	announce := func(done uint32, hold pb.Hold) {
		mu.Lock()
		defer mu.Unlock()
		progress = &pb.Progress{Stage: stage, Done: progress.GetDone() + done, Total: progress.GetTotal(), Hold: hold}
		r.progress(progress)
	}
	announce(0, pb.Hold_HOLD_UNSPECIFIED)
	start := func(i int, contacted func()) {
		contacts.Go(func() {
			contact(i)
			contacted()
			announce(1, pb.Hold_HOLD_UNSPECIFIED)
		})
	}

	for i := range hosts {
		if !strangers[i] {
			start(i, func() {})
		}
	}
	asking := make(crowd, share)
	if len(strangers) > 0 {
		defer func() { r.lastDial = time.Now() }()
	}
	for i := range strangers {
		if began := time.Now(); len(asking) == cap(asking) {
			announce(0, pb.Hold_HOLD_ARP_RATE)
			asking <- struct{}{}
			r.addARPWait(time.Since(began))
		} else {
			asking <- struct{}{}
		}
		// A place is free a second after the answer, or after the kernel's last question.
		leave := sync.OnceFunc(func() { <-asking })
		time.AfterFunc(pace.RetriesLast+pace.ARPWindow, leave)
		start(i, func() { time.AfterFunc(pace.ARPWindow, leave) })
		if ctx.Err() != nil {
			leave()
		}
	}
	return nil
}

// strangersAmong returns the positions of the hosts that cost a question, if there can be more than share.
func strangersAmong(ctx context.Context, hosts []string, share int) (map[int]bool, error) {
	if len(hosts) <= share {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpWait)
	defer cancel()
	addrs := make([]netip.Addr, len(hosts))
	inParallel(len(hosts), func(i int) {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", hosts[i]) // It may be a name that only ssh knows.
		addrs[i] = at(found, 0).Unmap()
	})
	unresolved, err := onlink.Unresolved(addrs)
	strangers := map[int]bool{}
	for i, addr := range addrs {
		if unresolved[addr] {
			strangers[i] = true
		}
	}
	return strangers, err
}

// waitsToIntroduce returns how long each node must wait before it calls the spec's endpoints. One on the
// nodes' own link has to answer the ARP of each that does not know it.
func (r *run) waitsToIntroduce(ctx context.Context, policy *plan.Policy, calls [][]*endpointCall) []time.Duration {
	waits, share := make([]time.Duration, len(calls)), pace.ARPShare(r.report.GetRequest().GetArpRate())
	if len(calls) <= share {
		return waits
	}
	unknown := make([][]netip.Addr, len(calls))
	inParallel(len(calls), func(i int) {
		if len(calls[i]) > 0 {
			addrs := each.Distinct(calls[i], func(c *endpointCall) netip.Addr { return c.budget.Service.Address.Addr() })
			unknown[i] = r.agents[policy.Members[i].GetName()].unknownNeighbors(ctx, addrs)
		}
	})
	// One host may hold all the addresses, so they share the rate.
	questions := 0
	for i := range calls {
		if len(unknown[i]) > 0 {
			questions += len(unknown[i])
			waits[i] = pace.ARPWindow + pace.ARPWait(questions, share) // The first second belongs to the last round.
		}
	}
	if questions <= onlink.QuestionFrames {
		clear(waits)
	}
	r.addARPWait(slices.Max(waits))
	return waits
}

// unknownNeighbors returns those of some addresses that are on the host's subnets, and that it would have to ask for.
func (a *agent) unknownNeighbors(ctx context.Context, addrs []netip.Addr) []netip.Addr {
	host := topology.NewHost(a.node.GetHost())
	return each.Where(addrs, func(addr netip.Addr) bool {
		i := slices.IndexFunc(host.Addresses, func(own topology.Address) bool { return own.Global() && own.Contains(addr) })
		if i < 0 || host.LinkOf(addr) != nil {
			return false
		}
		request := &pb.LookUpRoutesRequest{Source: host.Addresses[i].Addr().String(), Destinations: []string{addr.String()}, Neighbors: true}
		response, _ := a.client.LookUpRoutes(ctx, request) // An agent that does not answer makes no call either.
		return at(response.GetHops(), 0).GetNeighborMac() == ""
	})
}
