package firewall

import "github.com/probemesh/probemesh/agent/internal/firewall/rules"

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
		dump, err := rules.DumpLegacy(version, name)
		var table *rules.Table
		if err == nil {
			table, err = rules.DecodeLegacy(dump, ipSets)
		}
		if err != nil {
			gap = legacyGap("the " + name + " table of iptables-legacy could not be read: " + err.Error())
			continue
		}
		r.tables = append(r.tables, table)
	}
	return gap
}
