package firewall

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// legacyGap is why some tables of iptables-legacy may be missing from a snapshot, as a clause. It is
// empty if none is.
type legacyGap string

const legacyHidden legacyGap = "only root can see whether iptables-legacy has tables"

// legacyReading is a table of iptables-legacy as it was at some time.
type legacyReading struct {
	*rules.LegacyTable
	at time.Time
}

// openLegacy fails only if the tables are too large. Any other failure leaves a gap.
func (r *Ruleset) openLegacy(earlier []legacyReading, ipSets rules.IPSets) (err error) {
	r.legacyTables = keepLegacy(earlier, func(t legacyReading) bool { return t.Dump.LooksCurrent() })
	for _, t := range r.legacyTables {
		t.Resume(ipSets)
	}
	r.legacy = map[rules.Family]legacyGap{}
	for _, version := range []rules.Family{rules.IPv4, rules.IPv6} {
		if r.legacy[version], err = r.readLegacy(version, ipSets); err != nil {
			return err
		}
	}
	return nil
}

// readLegacy reads the tables that were not handed on.
func (r *Ruleset) readLegacy(version rules.Family, ipSets rules.IPSets) (gap legacyGap, err error) {
	names, err := rules.LegacyNames(version)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return legacyHidden, nil
	case err != nil:
		return legacyGap("the tables of iptables-legacy could not be listed: " + err.Error()), nil
	}
	for _, name := range names {
		if slices.ContainsFunc(r.legacyTables, func(t legacyReading) bool { return t.Dump.Version == version && t.Dump.Name == name }) {
			continue
		}
		switch err := r.readLegacyTable(version, name, ipSets); {
		case errors.Is(err, rules.ErrTooLarge):
			return "", err
		case err != nil:
			gap = legacyGap("the " + name + " table of iptables-legacy could not be read: " + err.Error())
		}
	}
	return gap, nil
}

func (r *Ruleset) readLegacyTable(version rules.Family, name string, ipSets rules.IPSets) error {
	room, begun := rules.MostLegacyBytes, time.Now()
	for _, t := range r.legacyTables {
		room -= len(t.Dump.Entries)
	}
	dump, err := rules.DumpLegacy(version, name, room)
	if err != nil {
		return err
	}
	table, err := rules.DecodeLegacy(dump, ipSets)
	if err != nil {
		dump.Close()
		return err
	}
	r.legacyTables = append(r.legacyTables, legacyReading{table, begun})
	return nil
}

// keepLegacy returns the tables that pass a test, and closes the others.
func keepLegacy(tables []legacyReading, passes func(legacyReading) bool) (kept []legacyReading) {
	for _, t := range tables {
		if passes(t) {
			kept = append(kept, t)
		} else {
			t.Dump.Close()
		}
	}
	return kept
}
