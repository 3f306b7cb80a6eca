package host

import (
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Tables returns the fill of the bounded kernel tables that this network namespace can see.
func Tables() []*pb.KernelTable {
	var tables []*pb.KernelTable
	add := func(kind pb.KernelTableKind, entries uint32, limitSysctl string) {
		if limit := readNumber("/proc/sys/net/" + limitSysctl); limit > 0 {
			tables = append(tables, &pb.KernelTable{Kind: kind, Entries: entries, Limit: limit})
		}
	}
	add(pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK, readNumber("/proc/sys/net/netfilter/nf_conntrack_count"), "netfilter/nf_conntrack_max")
	add(pb.KernelTableKind_KERNEL_TABLE_KIND_ARP, neighborEntries("arp_cache"), "ipv4/neigh/default/gc_thresh3")
	add(pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC, neighborEntries("ndisc_cache"), "ipv6/neigh/default/gc_thresh3")
	return tables
}

// neighborEntries reads the first column of a table of statistics, which is the same on each row.
func neighborEntries(cache string) uint32 {
	_, rows, _ := strings.Cut(readText("/proc/net/stat/"+cache), "\n")
	first, _, _ := strings.Cut(rows, " ")
	entries, _ := strconv.ParseUint(first, 16, 32)
	return uint32(entries)
}
