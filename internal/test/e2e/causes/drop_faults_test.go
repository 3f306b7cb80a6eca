package causes

import (
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

var dropKinds = []kind{
	programDrops("program: drops what comes in", lab.Ingress, lab.TCIngress, lab.TCXIngress, lab.GenericXDP),
	programDrops("program: drops what goes out", lab.Egress, lab.TCEgress, lab.TCXEgress),
	policyDrops("IPsec: policy on the way in", lab.Ingress),
	policyDrops("IPsec: policy on the way out", lab.Egress),
	onHost("checksums: wrong from one host", anywhere, func(w *network, p path) *fault {
		if p.port.protocol == icmp {
			return nil
		}
		field := map[protocol]string{tcp: "@th,128,16", udp: "@th,48,16"}[p.port.protocol]
		rules := forEach(w.familiesFor(p), func(f family) string {
			return fmt.Sprintf("%s %s %s set 0x1234", f.onWire(), p.port.requests(f), field)
		})
		return &fault{
			detail: strings.Join(rules, "; "),
			plant: func() {
				p.from.Link("eth0").NoChecksumOffload()
				w.Fabric.Nft(fmt.Sprintf("table netdev sums {\nchain c {\ntype filter hook ingress device %s priority 0\n%s\n}\n}", p.from.cable().Name, strings.Join(rules, "\n")))
			},
			// The client's test of a datagram sees it before the kernel checks its sum.
			present: func() bool { return p.everFails() || p.to.countsChecksumErrors() },
			want:    atInterface(p.from, "checksum-error").going(lab.Egress).on(p.port),
		}
	}),
}

func programDrops(name string, direction pb.Direction, attachments ...lab.Attachment) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		n, where, frames := p.from, pick(w.dice, attachments...), lab.IPv4Frames
		switch {
		case !lab.HasBPF():
			return nil
		case w.oneIn(3):
			frames = lab.AllFrames
		case p.family == v6:
			frames = lab.IPv6Frames
		case p.port.protocol != icmp && w.oneIn(2):
			frames = lab.FramesToPort(p.port.number)
		}
		if direction == lab.Ingress {
			p = p.reversed()
		}
		return &fault{
			detail: fmt.Sprintf("%s: %x", where, frames), shows: p,
			plant: func() { n.Link("eth0").DropByProgram(where, frames) },
			want:  atInterface(n, "firewall-block").going(direction).saying("BPF program"),
		}
	})
}

func policyDrops(name string, direction pb.Direction) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		n, way := p.from, "out"
		if direction == lab.Ingress {
			p, way = p.reversed(), "in"
		}
		policy := fmt.Sprintf("src %s dst %[1]s", p.family.allRacks())
		if p.port.protocol != icmp && w.oneIn(2) {
			policy += fmt.Sprintf(" proto %s dport %d", p.port.protocol, p.port.number)
		}
		policy += " dir " + way + pick(w.dice, " action block", " tmpl proto esp mode transport")
		return &fault{
			detail: policy, shows: p,
			plant: func() { n.addPolicy(policy) },
			want:  at(n, "firewall-block").going(direction).saying("IPsec policy"),
		}
	})
}

func (n *node) countsChecksumErrors() bool {
	return strings.Contains(n.Must("nstat", "--ignore", "--noupdate", "UdpInCsumErrors", "Udp6InCsumErrors"), "InCsumErrors")
}

func (n *node) addPolicy(policy string) {
	n.Must("ip", append([]string{"xfrm", "policy", "add"}, strings.Fields(policy)...)...)
}

// addIdleDroppers adds what could drop the nodes' packets, and does not.
func (w *network) addIdleDroppers() {
	if w.has("tc programs that pass all", 5) && lab.HasBPF() {
		for _, n := range w.nodes {
			n.Link("eth0").DropByProgram(lab.TCIngress, lab.NoFrames)
			n.Link("eth0").DropByProgram(lab.TCEgress, lab.NoFrames)
		}
	}
	if n := pick(w.dice, w.nodes...); w.has(n.Name+" encrypts for pods", 5) {
		n.addPolicy("src 10.244.0.0/16 dst 10.244.0.0/16 dir in tmpl proto esp mode transport")
		n.addPolicy("src 10.244.0.0/16 dst 10.244.0.0/16 dir out tmpl proto esp mode transport")
	}
}
