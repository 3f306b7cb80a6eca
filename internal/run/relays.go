package run

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	// mostRelays is how many peers are asked to relay to one agent.
	mostRelays = 6
	// mostHops is how many relays may lie in a row.
	mostHops = 3
	// mostViews is how many relays are asked whom they see. Asking all would grow with the square of the mesh.
	mostViews = 32
	// mostBystanders is how many members are dialled only so that they can relay.
	mostBystanders = 16
)

// relay is an agent that was reached, and may lead to others.
type relay struct {
	contact
	depth   int // how many relays lie before it
	subnets []netip.Prefix
	sees    map[string]bool // who is alive in its gossip; nil if not known
}

// relays is what the searches for a run's agents share: each agent that one finds may serve the others.
type relays struct {
	mu               sync.Mutex
	known            []*relay
	searching, stuck int           // stuck searches have nothing left to try
	news             chan struct{} // closed and replaced when a relay is added
	exhausted        chan struct{} // closed when all searches are stuck
	exhaust          func()
}

func newRelays() *relays {
	exhausted := make(chan struct{})
	return &relays{news: make(chan struct{}), exhausted: exhausted, exhaust: sync.OnceFunc(func() { close(exhausted) })}
}

func (p *relays) add(ctx context.Context, reached contact) {
	added := &relay{contact: reached, depth: len(reached.hops())}
	if added.depth >= mostHops {
		return
	}
	added.subnets = each.Map(topology.NewHost(reached.host).Addresses, topology.Address.Masked)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.known) < mostViews {
		go p.learnView(ctx, added)
	}
	close(p.news)
	p.known, p.stuck, p.news = append(p.known, added), 0, make(chan struct{})
}

func (p *relays) learnView(ctx context.Context, of *relay) {
	seen, err := viewOf(ctx, of.conn)
	if err != nil {
		return // It only ranks the relay.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	of.sees = map[string]bool{}
	for _, name := range liveNames(seen) {
		of.sees[name] = true
	}
}

// search yields the ways to one agent: each of its addresses directly, then through one relay after another.
type search struct {
	relays    *relays
	name      string
	addresses []string
	queue     []way
	asked     []*relay
}

// newSearch must be called for every search before any of them begins.
func (p *relays) newSearch(name string, addresses []string) *search {
	p.searching++
	s := &search{relays: p, name: name, addresses: each.Distinct(addresses, each.Itself)}
	s.enqueue(nil)
	return s
}

func (s *search) enqueue(through *relay) {
	s.queue = each.Map(s.addresses, func(address string) way { return way{address, through} })
}

// next returns the way to try now. Without one, news says when there may be, and is nil if there will not.
func (s *search) next() (next *way, news <-chan struct{}) {
	if len(s.queue) == 0 && len(s.asked) < mostRelays {
		s.relays.mu.Lock()
		defer s.relays.mu.Unlock()
		unasked := each.Where(s.relays.known, func(r *relay) bool { return !slices.Contains(s.asked, r) })
		if len(unasked) == 0 {
			return nil, s.relays.news
		}
		best := slices.MinFunc(unasked, s.compare)
		s.asked = append(s.asked, best)
		s.enqueue(best)
	}
	if len(s.queue) > 0 {
		next, s.queue = &s.queue[0], s.queue[1:]
	}
	return next, nil
}

// compare puts the likelier relay first. Where nothing tells two apart, the depths take turns, since
// relays that the coordinator reaches alike tend to fail alike.
func (s *search) compare(a, b *relay) int {
	turns := func(r *relay) int {
		return each.Count(s.asked, func(asked *relay) bool { return asked.depth == r.depth })
	}
	return cmp.Or(s.promise(b)-s.promise(a), turns(a)-turns(b), a.depth-b.depth)
}

// promise counts for a relay that its gossip sees the agent, and then that they share a subnet.
func (s *search) promise(r *relay) (points int) {
	if r.sees == nil || r.sees[s.name] {
		points += 2
	}
	if slices.ContainsFunc(s.addresses, func(address string) bool {
		target, _ := netip.ParseAddrPort(address)
		return slices.ContainsFunc(r.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(target.Addr()) })
	}) {
		points++
	}
	return points
}

// await waits for news of another relay, and reports false if none can come.
func (s *search) await(ctx context.Context, news <-chan struct{}) bool {
	if news == nil {
		return false
	}
	s.relays.update(func() {
		if news == s.relays.news {
			s.relays.stuck++
		}
	})
	select {
	case <-news:
		return true
	case <-s.relays.exhausted:
	case <-ctx.Done():
	}
	return false
}

func (s *search) end() { s.relays.update(func() { s.relays.searching-- }) }

func (p *relays) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(); p.stuck >= p.searching {
		p.exhaust()
	}
}

// enlistBystanders reaches some of the members that take no part, the seeds first, if those that do
// are slow to answer. It goes on until dismiss is called.
func (r *run) enlistBystanders(ctx context.Context, relays *relays) (dismiss func()) {
	live := each.Where(r.bystanders, func(m *pb.Member) bool { return !m.GetFailed() })
	names := each.GroupBy(append(each.Where(live, (*pb.Member).GetSelf), live...), (*pb.Member).GetName)
	searches := each.Map(names[:min(len(names), mostBystanders)], func(name each.Group[string, *pb.Member]) *search {
		return relays.newSearch(name.Key, name.Items[0].GetControlAddresses())
	})
	ctx, cancel := context.WithCancel(ctx)
	var searching sync.WaitGroup
	for _, s := range searches {
		searching.Go(func() {
			select {
			case <-time.After(headStart / 2):
				r.reachAny(ctx, s)
			case <-ctx.Done():
			}
		})
	}
	return func() {
		cancel()
		searching.Wait()
	}
}
