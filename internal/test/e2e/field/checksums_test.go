package field

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	spoilUDP = "udp dport 8472 @th,48,16 set 0x1234"
	spoilTCP = "@th,128,16 set 0x1234"
)

// rewriteOnSwitch applies a rule to what a node's port takes in, or with "egress" sends out.
func rewriteOnSwitch(l *lab.Lab, k int, hook, rule string) {
	l.Fabric.Nft(fmt.Sprintf("table netdev sums {\nchain %s%d {\ntype filter hook %[1]s device %[3]s priority 0\n%[4]s\n}\n}", hook, k, l.Node(k).Port("eth0").Name, rule))
}

// unfinishedSum is the checksum that a card finds in a small UDP probe.
func unfinishedSum(from, to string) uint32 {
	const udp, length = 17, 25
	sum, addresses := uint32(udp+length), append(netip.MustParseAddr(from).AsSlice(), netip.MustParseAddr(to).AsSlice()...)
	for i := 0; i < len(addresses); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(addresses[i:]))
	}
	return sum>>16 + sum&0xffff
}

func TestWrongChecksums(t *testing.T) {
	t.Parallel()
	bySender := lab.Finding{Code: "checksum-error", Node: "n2", Interface: "eth0", Direction: lab.Egress, Text: "`ethtool -K eth0 tx off`"}
	byReceiver := lab.Finding{Code: "checksum-error", Node: "n2", Interface: "eth0", Direction: lab.Ingress, Text: "`ethtool -K eth0 rx off`"}
	unfinished := fmt.Sprintf("ip daddr %s udp dport 8472 udp length 25 @th,48,16 set %d", lab.Data(1), unfinishedSum(lab.Data(2), lab.Data(1)))
	for name, c := range map[string]struct {
		hook, rule, ports string
		want              lab.Finding
	}{
		"datagrams":          {"ingress", spoilUDP, "8472/udp", bySender},
		"over IPv6":          {"ingress", "meta protocol ip6 " + spoilUDP, "8472/vxlan", bySender},
		"left unfinished":    {"ingress", unfinished, "8472/udp", bySender},
		"answers":            {"ingress", "tcp sport 6443 " + spoilTCP, "6443", bySender},
		"after a handshake":  {"ingress", "tcp dport 6443 tcp flags == ack " + spoilTCP, "6443", bySender},
		"only at a receiver": {"egress", spoilUDP, "8472/udp", byReceiver},
	} {
		t.Run(name, func(t *testing.T) {
			l := dropsLab(t)
			for _, node := range l.Nodes() {
				node.Link("eth0").NoChecksumOffload()
				withoutReasons(node)
			}
			l.Node(1).Nft("table inet site {\nchain guard {\ntype filter hook input priority 0\nmeta l4proto tcp ct state invalid drop\n}\n}")
			rewriteOnSwitch(l, 2, c.hook, c.rule)
			l.Node(2).ServeTCP(6443)
			l.Node(3).ServeTCP(6443)
			onDataNetworks(l.StartMesh("--state", "joined"), c.ports).WantErrors(c.want)
		})
	}
}

// On a virtual cable a sum is left to a card that never comes, and nothing checks it.
func TestChecksumsThatNoKernelChecks(t *testing.T) {
	l := dropsLab(t)
	l.Node(1).ServeUDP(8472)
	rewriteOnSwitch(l, 2, "ingress", "udp length 8 "+spoilUDP)
	l.StartMesh().Report("matrix", "--port", "6443,8472/udp", "--network", lab.DataNetwork).WantPass()
}

// One sender's errors put the others' unfinished sums in doubt, and the trace must clear those.
func TestWrongChecksumsAmongUnfinishedOnes(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.Node(2).Link("eth0").NoChecksumOffload()
	rewriteOnSwitch(l, 2, "ingress", spoilUDP)
	l.StartMesh().Report("matrix", "--port", "8472/udp,7946/udp").
		WantErrors(lab.Finding{Code: "checksum-error", Node: "n2"}).WantPaths(lab.Paths{Passed: 45, Failed: 3})
}
