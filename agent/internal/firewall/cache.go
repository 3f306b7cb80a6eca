package firewall

import (
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// keptFor spans the steps of a run, after which an idle agent should hold nothing.
const keptFor = 5 * time.Second

// Cache hands what one Ruleset has read of nftables to the next, which uses it if the rules are still
// the same. Its zero value is ready, and it is safe for concurrent use.
type Cache struct {
	mu     sync.Mutex
	kept   *rules.Reader
	expiry *time.Timer
}

func (c *Cache) keep(reader *rules.Reader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	c.kept, c.expiry = reader, time.AfterFunc(keptFor, func() { c.take() })
}

func (c *Cache) take() *rules.Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.kept
	c.kept = nil
	return kept
}

// OnDemand is a Ruleset that is opened when it is first wanted, by one goroutine.
type OnDemand struct {
	cache   *Cache
	ruleset *Ruleset
	err     error
}

// OnDemand opens nothing yet.
func (c *Cache) OnDemand() OnDemand { return OnDemand{cache: c} }

// Get returns the same each time.
func (d *OnDemand) Get() (*Ruleset, error) {
	if d.ruleset == nil && d.err == nil {
		d.ruleset, d.err = d.cache.Open()
	}
	return d.ruleset, d.err
}

// Close closes the Ruleset, if it was opened.
func (d *OnDemand) Close() { d.ruleset.Close() }
