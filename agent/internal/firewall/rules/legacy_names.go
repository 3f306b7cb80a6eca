package rules

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// LegacyNames returns the tables that iptables-legacy has loaded for an IP version, and whether
// those are known to be all. It creates none. others is the tables of nftables.
func LegacyNames(version Family, others []*Table) (names []string, complete bool) {
	file := "/proc/thread-self/net/ip_tables_names"
	if version == IPv6 {
		file = "/proc/thread-self/net/ip6_tables_names"
	}
	list, err := os.ReadFile(file)
	if !errors.Is(err, fs.ErrPermission) { // There is no file without the module.
		return strings.Fields(string(list)), true
	}

	// Only root may read that list. Since Linux 5.14, CAP_NET_ADMIN shows what is attached to a hook,
	// and every table is attached to the output hook.
	const subsystem, get = 12, 0 // NFNL_SUBSYS_HOOK, NFNL_MSG_HOOK_GET
	hooks, err := askSubsystem(subsystem, get, unix.NLM_F_DUMP, version, nl.NewRtAttr(nfnlaHookNumber, nl.BEUint32Attr(uint32(Output))))
	if err != nil {
		return nil, false
	}
	return legacyOnHook(hooks, slices.ContainsFunc(others, func(t *Table) bool { return t.Translates(version) }))
}

// The attributes of linux/netfilter/nfnetlink_hook.h.
const (
	nfnlaHookNumber   = 1
	nfnlaHookPriority = 2
	nfnlaHookFunction = 4
)

// legacyPriorities is where each table runs. The NAT engine's is that of the first hooks.
var legacyPriorities = map[string]int32{"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}

// legacyOnHook knows a table by its function and its priority. The nat table hides behind the NAT
// engine, which gives it away only if nftables does not use the engine too.
func legacyOnHook(hooks []Message, nftablesTranslates bool) (names []string, complete bool) {
	complete = true
	for _, hook := range hooks {
		_, attrs := hook.parts()
		function, priority := attrs.text(nfnlaHookFunction), int32(attrs.number(nfnlaHookPriority))
		begins := func(prefix string) bool { return strings.HasPrefix(function, prefix) }
		switch {
		case begins("nf_nat_ipv") && !nftablesTranslates:
			names = append(names, "nat")
		case begins("nf_nat_ipv"), begins("0x"): // A kernel without symbols gives addresses.
			complete = false
		case slices.ContainsFunc([]string{"ipt_do_table", "ip6t_do_table", "iptable_", "ip6table_"}, begins):
			for name, own := range legacyPriorities {
				if own == max(priority, legacyPriorities["raw"]) { // An option puts the raw table earlier.
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), complete
}

// Translates reports whether the table has a nat chain for an IP version.
func (t *Table) Translates(version Family) bool {
	return (t.Family == version || t.Family == Inet) && slices.ContainsFunc(t.Chains, func(c *Chain) bool { return c.Base != nil && c.Base.NAT })
}
