package resolve

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
)

// question is one that a name server can be asked.
type question struct {
	full string
	kind uint16
}

// overtaken is the servers that a later one has answered ahead of, each with such a question.
type overtaken struct {
	mu        sync.Mutex
	questions map[netip.AddrPort]question
	heard     map[netip.AddrPort]bool
}

func newOvertaken() *overtaken {
	return &overtaken{questions: map[netip.AddrPort]question{}, heard: map[netip.AddrPort]bool{}}
}

// note takes in that one of servers has answered.
func (o *overtaken) note(servers []netip.AddrPort, answered netip.AddrPort, q question) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.heard[answered] = true
	for _, earlier := range servers[:slices.Index(servers, answered)] {
		o.questions[earlier] = q
	}
}

// SilentServers returns the name servers for which every look-up waits in vain before a later one
// answers. It is called after the look-ups, and takes time only if one of them passed a server over.
func (r *Resolver) SilentServers(ctx context.Context) (silent []string) {
	n := r.dns
	servers := each.Unique(n.servers)
	waits := make([]bool, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		if q, passed := n.overtaken.questions[server]; passed && !n.overtaken.heard[server] {
			asking.Go(func() { waits[i] = n.keepsWaiting(ctx, server, q, r.Patience) })
		}
	}
	asking.Wait()
	for i, server := range servers {
		if waits[i] && ctx.Err() == nil {
			silent = append(silent, server.Addr().String())
		}
	}
	return silent
}

// keepsWaiting asks a server several times. One that refuses at once, or has no route, costs a program no time.
func (n *nameServers) keepsWaiting(ctx context.Context, server netip.AddrPort, q question, patience time.Duration) bool {
	alone := &nameServers{servers: []netip.AddrPort{server, server}, overtaken: newOvertaken()}
	begun := time.Now()
	a := alone.ask(ctx, q.full, q.kind, patience)
	return a.status == unavailable && !a.heard && time.Since(begun) >= patience/2
}
