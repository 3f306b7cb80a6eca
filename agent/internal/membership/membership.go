// Package membership keeps the agent in the mesh. It is the only package that knows memberlist.
//
// Gossip is sparing: a ping's answer carries a digest of the member list, and only agents whose
// digests differ exchange their lists. Agents hand on who has failed and who has left, so a late
// joiner knows them too. An agent keeps retrying its seeds and the failed members, which is what heals
// a partition.
//
// Nothing is stored. If all agents are down at once, a crashed node is lost from the list, and only an
// inventory or --expect-nodes misses it. A node that leaves while nobody can hear it counts as crashed,
// and an agent that was cut off for very long may bring back an old departure as a failure.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Config describes the local member.
type Config struct {
	Name        string
	Bind        netip.Addr // invalid for every address
	Advertise   netip.AddrPort
	ControlPort uint16
	Addresses   []netip.Addr // further ways to the control port
	Seeds       []string     // host:port
	Key         []byte
	SpareKey    []byte // accepted too, during a rotation
	Log         *slog.Logger
}

// Mesh is the local member and its view of the others.
type Mesh struct {
	config  Config
	list    *memberlist.Memberlist
	table   *table
	keyring *memberlist.Keyring
}

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 5 * time.Second
	// rejoinsAtOnce bounds the dials to failed members. One that answers brings back its whole side.
	rejoinsAtOnce = 3
	joinTimeout   = 5 * time.Second
	leaveTimeout  = 1500 * time.Millisecond
	// farewells is how many members a leaving one tells itself. The others hear it from those.
	farewells = 16
	// firstSettling is about how long the agents of a mesh take to reach a seed, if they start together.
	firstSettling = 2 * time.Second
)

// Start begins to gossip. Keep must run for the member to find others.
func Start(config Config) (*Mesh, error) {
	m := &Mesh{config: config, table: newTable(config)}
	settings := memberlist.DefaultLANConfig()
	settings.Name = config.Name
	settings.BindPort = int(config.Advertise.Port())
	// Each tick wakes an idle process, and each new peer costs an ARP request that the whole segment reads.
	// So gossip is sparing, and what it misses is found by comparing digests.
	settings.GossipInterval, settings.GossipNodes, settings.RetransmitMult = time.Second, 1, 2
	// A ping that is given up causes several more, which is the last thing that a busy mesh needs.
	settings.ProbeInterval, settings.ProbeTimeout, settings.IndirectChecks = 2*time.Second, 1200*time.Millisecond, 2
	settings.SuspicionMult, settings.SuspicionMaxTimeoutMult = 3, 4
	settings.UDPBufferSize = datagramSize
	settings.DeadNodeReclaimTime = time.Nanosecond // A crashed node may return at another address.
	settings.TCPTimeout = joinTimeout
	settings.EnableCompression = false // Its tables cost more than the few bytes that it saves.
	settings.Delegate, settings.Events, settings.Conflict, settings.Ping = m.table, m.table, m.table, m.table
	settings.Logger = log.New(debugWriter{config.Log}, "", 0)

	var err error
	if m.keyring, err = newKeyring(config.Key, config.SpareKey); err != nil {
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	settings.Keyring = m.keyring
	if settings.Transport, err = listen(config.Bind, config.Advertise); errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d is in use, perhaps by another agent; stop that, or choose another with --gossip-port", settings.BindPort)
	} else if err != nil {
		return nil, fmt.Errorf("starting gossip: %w; check --bind and --gossip-port", err)
	}
	if m.list, err = memberlist.Create(settings); err != nil {
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	return m, nil
}

// Members returns every member that has not left on purpose.
func (m *Mesh) Members() []*pb.Member { return m.table.list() }

// Keep joins the seeds and rejoins failed members until ctx ends. memberlist does neither by
// itself: once the sides of a partition have given each other up, they stay apart.
func (m *Mesh) Keep(ctx context.Context) {
	go m.catchUp(ctx)
	go m.settle(ctx)
	var warned sync.Once
	var rests seedRests
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		var joins sync.WaitGroup
		for _, target := range rests.due(m.absent(ctx), time.Now()) {
			joins.Go(func() {
				known := m.list.NumMembers()
				_, err := m.list.Join([]string{target.String()})
				rests.note(target, err == nil && known > 1 && m.list.NumMembers() == known && slices.Contains(m.config.Seeds, target.String()), time.Now())
				if err != nil && isKeyMismatch(err) {
					warned.Do(func() {
						m.config.Log.Warn("a seed hung up on us; check that both hosts have the same agent.token", "seed", target)
					})
				} else if err != nil {
					m.config.Log.Debug("cannot join yet", "seed", target, "error", err)
				}
			})
		}
		done := make(chan struct{})
		go func() { // Join takes no context.
			joins.Wait()
			time.AfterFunc(pause, func() { close(done) })
		}()
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// settle asks a seed for its list again for as long as that keeps growing. When a whole mesh starts
// at once, only the seeds have heard from everybody.
func (m *Mesh) settle(ctx context.Context) {
	for known, pause := 0, firstSettling; known != m.list.NumMembers(); pause *= 2 {
		select {
		case <-time.After(pause + rand.N(pause/2)):
		case <-ctx.Done():
			return
		}
		known = m.list.NumMembers()
		if seeds := Resolve(ctx, m.config.Seeds); len(seeds) > 0 {
			_, _ = m.list.Join([]string{seeds[rand.N(len(seeds))].String()}) // Digests find what this misses.
		}
	}
}

func isKeyMismatch(err error) bool {
	return strings.Contains(strings.ToLower(err.Error()), "decrypt") || strings.Contains(err.Error(), "EOF")
}

// absent returns some of the seeds that are not live members, and a few of the failed members.
func (m *Mesh) absent(ctx context.Context) []netip.AddrPort {
	targets := m.table.peers(true)
	targets = targets[:min(len(targets), rejoinsAtOnce)]
	seeds := slices.DeleteFunc(Resolve(ctx, m.config.Seeds), func(seed netip.AddrPort) bool {
		return m.table.isLive(seed) || slices.Contains(targets, seed)
	})
	return append(targets, drawSeeds(seeds)...)
}

// seedsAtOnce keeps each agent from exchanging lists with every other where one name leads to them
// all, as that of a headless Service does.
const seedsAtOnce = 16

// drawSeeds picks at random, so that every seed gets its turn.
func drawSeeds(seeds []netip.AddrPort) []netip.AddrPort {
	seeds = each.Distinct(seeds, each.Itself)
	rand.Shuffle(len(seeds), func(i, j int) { seeds[i], seeds[j] = seeds[j], seeds[i] })
	return seeds[:min(len(seeds), seedsAtOnce)]
}

// Resolve returns the addresses that seeds have now. One that does not resolve may do so later.
func Resolve(ctx context.Context, seeds []string) []netip.AddrPort {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	var resolved []netip.AddrPort
	for _, seed := range seeds {
		name, service, _ := net.SplitHostPort(seed)
		number, _ := net.DefaultResolver.LookupPort(ctx, "tcp", service)
		addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		for _, addr := range addrs {
			resolved = append(resolved, netip.AddrPortFrom(addr.Unmap(), uint16(number)))
		}
	}
	return resolved
}

// Leave tells the mesh that the member stops on purpose, and stops gossiping. If nobody hears it
// in time, the others take it for failed, which is the safe side.
func (m *Mesh) Leave() {
	m.table.announceLeaving()
	_ = m.list.UpdateNode(time.Nanosecond) // Gossip is too slow to wait for.
	peers := m.table.peers(false)
	told := make(chan struct{})
	go func() {
		var exchanges sync.WaitGroup
		for _, peer := range peers[:min(len(peers), farewells)] {
			exchanges.Go(func() { _, _ = m.list.Join([]string{peer.String()}) })
		}
		exchanges.Wait()
		close(told)
	}()
	select {
	case <-told:
	case <-time.After(leaveTimeout):
	}
	_ = m.list.Leave(leaveTimeout)
	_ = m.list.Shutdown()
}

// debugWriter demotes memberlist's log: what matters of it is logged by the table.
type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
