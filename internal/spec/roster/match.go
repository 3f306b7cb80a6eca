package roster

import (
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// clue is one way to recognise a machine: the keys that a record gives, and those that a node has.
type clue struct {
	ofRecord func(*pb.NodeRecord) []string
	ofNode   func(*pb.Node) []string
}

// clues is in order of trust.
var clues = []clue{
	{func(r *pb.NodeRecord) []string { return []string{r.GetName()} }, nodeName},
	{(*pb.NodeRecord).GetAliases, nodeName},
	{recordMACs, nodeMACs},
	{(*pb.NodeRecord).GetAddresses, nodeAddresses},
	{recordOtherAddresses, nodeAddresses},
	// A name may lack its domain on either side. Two different domains are two machines.
	{func(r *pb.NodeRecord) []string { return shortNames(recordNames(r)) }, nodeName},
	{recordNames, func(n *pb.Node) []string { return shortNames(nodeName(n)) }},
}

// Match notes in each node the records that describe it, and returns a missing node for each record
// that describes none.
//
// A key that several nodes have identifies none of them. Two records of one file are two machines,
// so a mistyped address cannot make one host pass for both.
func Match(records []*pb.NodeRecord, nodes []*pb.Node) (missing []*pb.Node) {
	matched := make([]bool, len(records))
	for _, node := range nodes {
		node.Records = nil
	}
	for _, clue := range clues {
		if !slices.Contains(matched, false) {
			break
		}
		holders := map[string][]*pb.Node{}
		for _, node := range nodes {
			for _, key := range each.Distinct(clue.ofNode(node), strings.ToLower) {
				holders[key] = append(holders[key], node)
			}
		}
		for i, record := range records {
			for _, key := range clue.ofRecord(record) {
				found := holders[strings.ToLower(key)]
				if !matched[i] && len(found) == 1 && !describedBy(found[0], fileOf(record), records) {
					found[0].Records, matched[i] = append(found[0].Records, uint32(i)), true
				}
			}
		}
	}
	taken := each.Set(each.Map(nodes, (*pb.Node).GetName))
	for i, record := range records {
		if !matched[i] {
			name := record.GetName()
			if taken[name] { // A report's names are unique.
				name += " (" + record.GetOrigin() + ")"
			}
			taken[name] = true
			missing = append(missing, &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_MISSING, Records: []uint32{uint32(i)}})
		}
	}
	return missing
}

func describedBy(node *pb.Node, file string, records []*pb.NodeRecord) bool {
	return slices.ContainsFunc(node.GetRecords(), func(i uint32) bool { return fileOf(records[i]) == file })
}

func fileOf(record *pb.NodeRecord) string {
	return strings.TrimRight(record.GetOrigin(), ":0123456789")
}

func nodeName(node *pb.Node) []string { return []string{node.GetName()} }

func recordNames(record *pb.NodeRecord) []string {
	return append([]string{record.GetName()}, record.GetAliases()...)
}

// shortNames drops the domains, and the names that are addresses.
func shortNames(names []string) (short []string) {
	for _, name := range names {
		if _, err := netip.ParseAddr(name); err != nil {
			first, _, _ := strings.Cut(name, ".")
			short = append(short, first)
		}
	}
	return short
}

func recordMACs(record *pb.NodeRecord) []string {
	return each.Map(record.GetNics(), (*pb.NicRecord).GetMac)
}

func nodeMACs(node *pb.Node) (macs []string) {
	for _, link := range node.GetHost().GetLinks() {
		macs = append(macs, link.GetMac(), link.GetSlave().GetPermanentMac())
	}
	return each.Where(macs, func(mac string) bool { return mac != "" })
}

func recordOtherAddresses(record *pb.NodeRecord) []string {
	addresses := slices.Concat(record.GetOtherAddresses(), record.GetPublicAddresses(), recordNames(record))
	for _, nic := range record.GetNics() {
		addresses = append(addresses, nic.GetAddresses()...)
	}
	return addresses
}

// nodeAddresses knows a node that was not reached by the addresses that it gossiped.
func nodeAddresses(node *pb.Node) (addresses []string) {
	host := topology.NewHost(node.GetHost())
	for _, address := range host.Addresses {
		if address.Global() && host.Reach(address.Link) != topology.Internal {
			addresses = append(addresses, address.Addr().String())
		}
	}
	for _, contact := range node.GetContacts() {
		if tried, err := netip.ParseAddrPort(contact.GetAddress()); err == nil && !tried.Addr().IsLoopback() {
			addresses = append(addresses, tried.Addr().String())
		}
	}
	return addresses
}
