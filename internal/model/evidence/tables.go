package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// KernelTables has the name of each bounded kernel table, and the setting that bounds it.
var KernelTables = map[pb.KernelTableKind]struct{ Name, Sysctl string }{
	pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK: {"connection tracking table", "net.netfilter.nf_conntrack_max"},
	pb.KernelTableKind_KERNEL_TABLE_KIND_ARP:       {"ARP table", "net.ipv4.neigh.default.gc_thresh3"},
	pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC:     {"IPv6 neighbour table", "net.ipv6.neigh.default.gc_thresh3"},
}

// NearlyFull reports whether a table may be dropping packets. It allows for the entries that expire
// between a drop and the reading of the count.
func NearlyFull(table *pb.KernelTable) bool {
	return float64(table.GetEntries()) >= 0.9*float64(table.GetLimit())
}
