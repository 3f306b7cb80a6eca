package firewall

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// loadLargeLegacy pads some rules to a table that is worth handing on.
func (l *lab) loadLargeLegacy(lines ...string) {
	l.t.Helper()
	const paddingBytes = 400 // At least, for each rule with a comment.
	for i := range largeLegacyBytes / paddingBytes {
		lines = append(lines, fmt.Sprintf("-A FORWARD -m comment --comment %d", i))
	}
	l.host.run(legacy, filterTable(lines...))
}

func TestLargeLegacyTableIsReadOnceInARun(t *testing.T) {
	l := newLab(t)
	l.loadLargeLegacy("-A INPUT -j DROP")
	table := func() *rules.Table {
		ruleset := l.open()
		defer ruleset.Close()
		wantAction(t, ruleset, l.syn(22, peer4), pb.FirewallAction_FIREWALL_ACTION_DROP)
		return ruleset.tables[0]
	}
	l.await("the table to be handed on", func() bool { // On a busy machine, it may expire first.
		earlier := table()
		return table() == earlier
	})
}

func TestChangesToALargeLegacyTableAreSeen(t *testing.T) {
	replace := func(l *lab) { l.host.run("iptables-legacy -R INPUT 1 -m set --match-set banned src -j ACCEPT", "") }
	for name, change := range map[string]func(*lab){
		"a new rule": func(l *lab) { l.host.run("iptables-legacy -I INPUT -j ACCEPT", "") },
		"an ipset":   func(l *lab) { l.host.run("ipset flush banned", "") },
		"a rule of the same size, in the next run": func(l *lab) {
			replace(l)
			l.cache.BeginRun()
		},
		"a rule of the same size, while another run reads on": func(l *lab) {
			other := l.open()
			replace(l)
			l.cache.BeginRun()
			other.Close()
		},
		"a rule of the same size, later in the run": func(l *lab) {
			other := l.open()
			replace(l)
			other.legacyTables[0].at = other.legacyTables[0].at.Add(-legacyTrustedFor)
			other.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.host.run("ipset restore", "create banned hash:ip\nadd banned 192.0.2.2\n")
			l.loadLargeLegacy("-A INPUT -m set --match-set banned src -j DROP")
			earlier := l.open()
			wantAction(t, earlier, l.syn(22, peer4), pb.FirewallAction_FIREWALL_ACTION_DROP)
			earlier.Close()
			change(l)
			wantAction(t, l.open(), l.syn(22, peer4), pb.FirewallAction_FIREWALL_ACTION_ACCEPT)
		})
	}
}

func TestLegacyTableWithoutRoomIsRefused(t *testing.T) {
	l := newLab(t)
	l.loadLargeLegacy()
	err := l.host.do(func() error {
		_, err := rules.DumpLegacy(rules.IPv4, "filter", largeLegacyBytes)
		return err
	})
	if !errors.Is(err, rules.ErrTooLarge) {
		t.Errorf("got %v, want %v", err, rules.ErrTooLarge)
	}
}

func TestUnlistedLegacyTablesAreNotTakenForNone(t *testing.T) {
	var usual unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	gap, err := new(Ruleset).readLegacy(rules.IPv4, nil)
	if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(gap), "too many open files") {
		t.Errorf("got the gap %q, want one for lack of descriptors", gap)
	}
}
