package firewall

import (
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// keptFor spans the steps of a run, after which an idle agent should hold nothing.
const keptFor = 5 * time.Second

// Nothing proves that a table of iptables-legacy is unchanged, and the kernel takes milliseconds for each
// MiB of it. So only a large one is handed on, within one run, for a moment, and if it looks the same.
const (
	largeLegacyBytes = 1 << 20
	legacyTrustedFor = 2 * time.Second
)

// Cache hands what one Ruleset has read to the next, which uses it if the rules are still the same.
// Its zero value is ready, and it is safe for concurrent use.
type Cache struct {
	mu       sync.Mutex
	kept     readings
	expiry   *time.Timer
	runBegun time.Time
}

// readings has one owner at a time.
type readings struct {
	nftables *rules.Reader
	legacy   []legacyReading
}

func (r readings) closeLegacy() {
	for _, t := range r.legacy {
		t.Dump.Close()
	}
}

// BeginRun makes later Rulesets see every change that was made until now.
func (c *Cache) BeginRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept.closeLegacy()
	c.kept.legacy, c.runBegun = nil, time.Now()
}

func (c *Cache) keep(read readings) {
	read.legacy = keepLegacy(read.legacy, func(t legacyReading) bool { return len(t.Dump.Entries) >= largeLegacyBytes })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	c.kept.closeLegacy()
	c.kept, c.expiry = read, time.AfterFunc(keptFor, func() { c.take().closeLegacy() })
}

func (c *Cache) take() readings {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.kept
	c.kept = readings{}
	kept.legacy = keepLegacy(kept.legacy, func(t legacyReading) bool { return t.at.After(c.runBegun) && time.Since(t.at) < legacyTrustedFor })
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
