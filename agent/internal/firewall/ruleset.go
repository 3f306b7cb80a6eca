package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Ruleset is a network namespace's firewall, of which it reads what each question needs. An answer
// is true of the rules at one moment since Open. It is safe for concurrent use.
type Ruleset struct {
	mu      sync.Mutex
	cache   *Cache
	kernel  rules.Kernel
	release []func()

	routes       func() routes
	addresses    func() []netip.Addr // The host's own.
	legacyTables []legacyReading
	legacy       map[rules.Family]legacyGap

	generation
	unread error // Why no packet can be followed any longer.
}

// generation is what is known of the rules until those of nftables change.
type generation struct {
	reader   *rules.Reader
	tables   []*rules.Table
	searches map[search]searchResult
	surveys  map[*rules.Table]*survey
}

// Open begins to read the calling thread's network namespace, which must be the same each time. It
// needs CAP_NET_ADMIN.
func (c *Cache) Open() (*Ruleset, error) {
	r := &Ruleset{cache: c}
	if err := r.open(); err != nil {
		r.Close()
		return nil, fmt.Errorf("reading the firewall's rules: %w", err)
	}
	return r, nil
}

func (r *Ruleset) open() error {
	conn, err := rules.Dial()
	if err != nil {
		return err
	}
	r.kernel, r.release = conn, append(r.release, conn.Close)
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	r.release = append(r.release, handle.Close)
	r.routes = sync.OnceValue(func() routes { return readRoutes(handle) })
	r.addresses = sync.OnceValue(func() []netip.Addr { return readAddresses(handle) })

	ipSets, kept := rules.ReadIPSets(conn), r.cache.take()
	if err := r.openLegacy(kept.legacy, ipSets); err != nil {
		r.giveUp(err)
		return nil
	}
	if kept.nftables != nil && kept.nftables.Resume(conn, ipSets) {
		r.begin(kept.nftables)
		return nil
	}
	return r.readGeneration(ipSets)
}

func (r *Ruleset) readGeneration(ipSets rules.IPSets) error {
	r.generation = generation{} // Two would take twice the memory.
	reader, err := rules.NewReader(r.kernel, ipSets)
	if err == nil {
		r.begin(reader)
	}
	return err
}

func (r *Ruleset) begin(reader *rules.Reader) {
	tables := reader.Tables()
	for _, t := range r.legacyTables {
		tables = append(tables, t.Table)
	}
	r.generation = generation{reader, tables, map[search]searchResult{}, map[*rules.Table]*survey{}}
}

// Close releases the sockets and the memory. A nil Ruleset has none.
func (r *Ruleset) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, release := range r.release {
		release()
	}
	if read := (readings{r.reader, r.legacyTables}); r.reader != nil {
		r.cache.keep(read)
	} else {
		read.closeLegacy()
	}
	r.release, r.legacyTables = nil, nil
	r.giveUp(errors.New("they were closed"))
}

// Unread returns why the rules could not be followed, as when there are too many, or nil. From then
// on no rule is named, and every port is taken to be counted.
func (r *Ruleset) Unread() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unread
}

func (r *Ruleset) giveUp(why error) {
	r.generation, r.unread = generation{}, fmt.Errorf("the firewall's rules were not read: %w", why)
}

// inOneGeneration repeats a question until all that it has read is of one generation. A mixture of
// two could let a packet through that each of them stops.
func (r *Ruleset) inOneGeneration(answer func()) {
	const attempts, patience = 10, 10 * time.Second // The largest rulesets take seconds for each attempt.
	r.mu.Lock()
	defer r.mu.Unlock()
	begun := time.Now()
	for attempt := 1; ; attempt++ {
		answer()
		if r.reader == nil {
			return
		}
		err := r.reader.Verify()
		switch {
		case err == nil:
			return
		case errors.Is(err, rules.ErrChanged) && attempt < attempts && time.Since(begun) < patience:
			err = r.readGeneration(rules.ReadIPSets(r.kernel))
		case errors.Is(err, rules.ErrChanged):
			err = fmt.Errorf("%w during each of %s", err, words.Count(attempt, "attempt"))
		}
		if err != nil {
			r.giveUp(err)
		}
	}
}
