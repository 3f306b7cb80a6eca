package firewall

import (
	"errors"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// legacyGap is why some tables of iptables-legacy may be missing from a snapshot, as a clause. It is
// empty if none is.
type legacyGap string

const legacyHidden legacyGap = "only root can see whether iptables-legacy has tables"

func (r *Ruleset) readLegacy(version rules.Family, ipSets rules.IPSets) (gap legacyGap) {
	names, hidden := rules.LegacyNames(version)
	if hidden {
		gap = legacyHidden
	}
	for _, name := range names {
		switch err := r.readLegacyTable(version, name, ipSets); {
		case errors.Is(err, rules.ErrTooLarge):
			r.giveUp(err)
		case err != nil:
			gap = legacyGap("the " + name + " table of iptables-legacy could not be read: " + err.Error())
		}
	}
	return gap
}

func (r *Ruleset) readLegacyTable(version rules.Family, name string, ipSets rules.IPSets) error {
	dump, err := rules.DumpLegacy(version, name)
	if err != nil {
		return err
	}
	r.release = append(r.release, dump.Close)
	table, err := rules.DecodeLegacy(dump, ipSets)
	if err != nil {
		return err
	}
	r.legacyTables = append(r.legacyTables, table)
	return nil
}
