package finding

import "slices"

// Code is the stable name of a kind of cause.
type Code string

// The codes. Catalogue describes each.
const (
	NodeMissing         Code = "node-missing"
	NodeUnreachable     Code = "node-unreachable"
	AgentDenied         Code = "agent-denied"
	NameConflict        Code = "name-conflict"
	AddressMissing      Code = "address-missing"
	AddressDuplicate    Code = "address-duplicate"
	MACDuplicate        Code = "mac-duplicate"
	VIPConflict         Code = "vip-conflict"
	InventoryMismatch   Code = "inventory-mismatch"
	PrefixMismatch      Code = "prefix-mismatch"
	RouteConflict       Code = "route-conflict"
	ReversePathFilter   Code = "reverse-path-filter"
	SourceMismatch      Code = "source-mismatch"
	NeighborStale       Code = "neighbor-stale"
	LinkDown            Code = "link-down"
	LinkLoss            Code = "link-loss"
	LinkSlow            Code = "link-slow"
	LinkErrors          Code = "link-errors"
	CablingMismatch     Code = "cabling-mismatch"
	BondSlaveDown       Code = "bond-slave-down"
	BondSlaveLoss       Code = "bond-slave-loss"
	LACPNoPartner       Code = "lacp-no-partner"
	LACPSplit           Code = "lacp-split"
	BondSlaveUnverified Code = "bond-slave-unverified"
	BondConfig          Code = "bond-config"
	MTUBlackhole        Code = "mtu-blackhole"
	MTUMismatch         Code = "mtu-mismatch"
	FirewallBlock       Code = "firewall-block"
	KernelDrop          Code = "kernel-drop"
	ChecksumError       Code = "checksum-error"
	ForwardingOff       Code = "forwarding-off"
	OverlayMismatch     Code = "overlay-mismatch"
	SourceFiltered      Code = "source-filtered"
	NetworkBlock        Code = "network-block"
	Partition           Code = "partition"
	FlowLoss            Code = "flow-loss"
	PacketLoss          Code = "packet-loss"
	RateLimit           Code = "rate-limit"
	UnexpectedOpen      Code = "unexpected-open"
	ServiceMisbound     Code = "service-misbound"
	ServiceAbsent       Code = "service-absent"
	ServiceStalled      Code = "service-stalled"
	ServiceRules        Code = "service-rules"
	PortTaken           Code = "port-taken"
	TLSInvalid          Code = "tls-invalid"
	Latency             Code = "latency"
	ClockSkew           Code = "clock-skew"
	ProxyIntercept      Code = "proxy-intercept"
	EndpointLocal       Code = "endpoint-local"
	DNSMismatch         Code = "dns-mismatch"
	DNSFailure          Code = "dns-failure"
	KernelLimit         Code = "kernel-limit"
	Unexplained         Code = "unexplained"
)

// Entry describes a code. docs/findings.md holds the same words.
type Entry struct {
	Code                      Code
	Severity, Meaning, Remedy string
}

// Lookup returns the entry for a code.
func Lookup(code string) (Entry, bool) {
	i := slices.IndexFunc(Catalogue, func(entry Entry) bool { return string(entry.Code) == code })
	if i < 0 {
		return Entry{}, false
	}
	return Catalogue[i], true
}

const (
	always      = "Error."
	never       = "Warning."
	whenHarmful = "Error if it loses packets, otherwise a warning."
)

// Catalogue describes every code.
var Catalogue = []Entry{
	{
		NodeMissing, always,
		"A node is expected, and no agent for it has joined the mesh. If its inventory gives a reason, such as a failed provisioning, the finding repeats it.",
		"Start the agent with the mesh's agent.token and --join, and open port 9046 to it. Give --wait if it is still starting.",
	},
	{
		NodeUnreachable, always,
		"A member of the mesh does not answer on any of its addresses, directly or through other nodes. The evidence lists each way tried. An agent that was stopped with SIGTERM has left, and is not reported. Under --ssh, the login failed, and the evidence has what ssh said. Under --kube, the node's kubelet does not report, or the API server cannot reach it.",
		"Check that the host is up, that its agent runs, and that its control port is open to the machine that runs the check, or to another node. If it is gone for good, `probemeshctl forget` removes it.",
	},
	{
		AgentDenied, always,
		"Under --ssh, a host admits the login and would not run the agent. The evidence has each folder that was tried. noexec, SELinux, fapolicyd or sudo is named where the host shows it, and so is an agent binary that is missing for its platform. Under --kube, a pod was refused or evicted, or got no image or sandbox, and the evidence has what the cluster said.",
		"Allow programs in one of those folders, or install the agent and give --mesh. For a pod, mend what the cluster names.",
	},
	{
		NameConflict, "Error, or a warning for a machine-id, and for a hostname that the cluster may not go by.",
		"Two agents answer to one name, and only the first takes part in runs. Or hosts share a hostname or a machine-id, as clones do.",
		"Give each host a name and a machine-id of its own. An agent takes another name with --name.",
	},
	{
		AddressMissing, "Error, or a warning where it is not certain that the cluster needs the family.",
		"A node lacks its declared address, or has no usable one in a required network, or none of a family that its peers or the pod and service ranges have. A tentative or dadfailed address is not usable, as a node's or as an endpoint's.",
		"Configure the address, or choose others with --network or --interface.",
	},
	{
		AddressDuplicate, "Error, or a warning if no checked path uses the address.",
		"Two machines hold one address, whether or not the other runs an agent. A host that answers from two of its own cards is no duplicate, nor is a proxy that answers for most of a subnet.",
		"Look the other MAC up in the switch's table, and give one of the machines another address.",
	},
	{
		MACDuplicate, whenHarmful,
		"Two hosts on one subnet have the same MAC.",
		"Give each its own. Check for hosts that were cloned with the same /etc/machine-id.",
	},
	{
		VIPConflict, "Error, or a warning for a backend that answers ARP for an address on its lo, and for a master that is silent beside a foreign one.",
		"Two machines hold a virtual IP or answer for it, or a stranger or a proxy-ARP router has one that is meant for the nodes, or two VRRP masters on one segment have the same router ID. The evidence has the MACs, the advertisers and their IDs, and where advertisements are lost. The node is a holder, if one is a node.",
		"Let VRRP through between the holders, or free the address, or change the router ID. List a balancer that is no node under `balancers`.",
	},
	{
		InventoryMismatch, "Error, or a warning where an inspection could not have known better.",
		"An inventory's record of a network card differs from the host: another MAC, an address that the card lacks, or a checked address that hardware inspection did not record. An inspection sees no bond or VLAN, and has a lease of its own on the provisioning network. Or the node's `ansible_host` is another node's address, or one in its own subnet that it does not hold.",
		"Correct the record, or inspect the machine again.",
	},
	{
		PrefixMismatch, whenHarmful,
		"An address's prefix length differs from its neighbours', so they may disagree on whether a router lies between them.",
		"Correct the prefix length.",
	},
	{
		RouteConflict, "Error, or a warning for a route that the cluster may do without.",
		"A host has no route to its peers, or its route discards the packets, leads into a container network or the wrong uplink, or names a gateway that does not answer, a card without carrier or a port of a bridge. Or arp_filter, arp_ignore or the NOARP flag keeps it from answering ARP. Or a routing rule diverts its packets, or those that arrive for it. Or it holds a peer's address on a device of its own. Or the pod or service range overlaps a subnet of the nodes. Or a router stands between host-gw nodes, no route covers the service range, or a default route will go when forwarding comes on. Or a route to pods is missing or leads elsewhere.",
		"Add or correct the route or the rule. Move a container network that overlaps the nodes to another range.",
	},
	{
		ReversePathFilter, always,
		"Strict rp_filter discards packets, because the answer would leave by another interface than they came in on.",
		"Route the answers back by the same interface, or set rp_filter to 2 on it.",
	},
	{
		SourceMismatch, "Error for NAT, and a warning for an unbound socket.",
		"Peers see another source address than was sent, or a program that binds no address gets one outside the checked network. Or a connection that DNAT redirects keeps a source that its new destination refuses.",
		"Exempt traffic between nodes from NAT, or set the route's src.",
	},
	{
		NeighborStale, "Error, or a warning for an entry of a virtual IP that failed no connection.",
		"An ARP or neighbour discovery entry holds the wrong MAC, as one for a virtual IP may after a failover.",
		"Delete the entry, and whatever configures it.",
	},
	{
		LinkDown, always,
		"An interface with a checked address, or a device under it, is down or has no carrier. Or a tunnel or bridge of the pod network is down or gone.",
		"Check the cable and the switch port, or bring the interface up.",
	},
	{
		LinkLoss, always,
		"An interface or VLAN has carrier, and in one direction or both nothing gets through, while its peers reach each other.",
		"Check its switch port and the VLANs on it.",
	},
	{
		LinkSlow, "Error if it was measured, and a warning for a negotiated speed or duplex.",
		"Under --throughput, an interface or a slave carries less than 45% of what its siblings or peers do, in the direction given, and no processor was the limit. Or a card that supports more has negotiated a lower speed than its peers, or half duplex.",
		"Check the cable, the transceivers and the switch port, and look for a policer or shaper.",
	},
	{
		LinkErrors, never,
		"A card counted CRC or carrier errors during the run.",
		"Clean or change the cable and the transceivers.",
	},
	{
		CablingMismatch, "Error, or a warning for a bond on one switch.",
		"An interface is on another segment than the rest of its subnet, as when two cables are swapped, even if packets get through by another card. Or LLDP shows all the slaves of a bond on one switch, where its peers use two.",
		"Move the cables, or correct the VLANs of their switch ports.",
	},
	{
		BondSlaveDown, always,
		"A slave of a bond is down or has no carrier. Traffic may still flow, with no redundancy.",
		"Check the cable, the transceiver and the switch port.",
	},
	{
		BondSlaveLoss, always,
		"A slave, active or standby, has carrier and loses packets. The finding gives the direction, and the VLAN if only tagged traffic is lost.",
		"Check the slave's switch port. Until it is mended, take the slave down.",
	},
	{
		LACPNoPartner, "Error, or a warning if the switch speaks LACP and forwards without it.",
		"An 802.3ad bond hears no LACP partner, or the switch sends LACP to an interface that is no such bond.",
		"Configure LACP on both sides or on neither.",
	},
	{
		LACPSplit, always,
		"The slaves of an 802.3ad bond are in different aggregators, so only some are used.",
		"Put their switch ports in one port channel at one speed. Across two switches, check MLAG.",
	},
	{
		BondSlaveUnverified, never,
		"A slave could not be exercised in one direction, or belongs to a team or to Open vSwitch. A pass does not cover it.",
		"For a standby, use --probe-standby. Otherwise take the other slaves down for a moment and run again.",
	},
	{
		BondConfig, whenHarmful,
		"A bond has no link monitoring, slaves of unequal speed, or a mode that the switch does not match.",
		"Correct the setting that the finding names.",
	},
	{
		MTUBlackhole, "Error, or a warning if only TCP is checked and the MSS that reaches the senders is clamped to fit.",
		"Packets within the interface's MTU vanish above a size, and the sender is not told. A path that reports a smaller MTU by ICMP is no black hole.",
		"Raise the MTU on the way, or lower the hosts' to the size that the finding gives.",
	},
	{
		MTUMismatch, "Error if it loses packets or a declared MTU is not met, otherwise a warning.",
		"Interfaces on one subnet have different MTUs, or an interface or a router has a smaller one than the spec gives the network. A warning also names a tunnel device whose packets do not fit the underlay.",
		"Set one MTU on every interface and switch port of the segment.",
	},
	{
		FirewallBlock, "Error, or a warning for fragments alone, and for a port that the host forwards, whose paths are then unchecked.",
		"A host itself drops or rejects packets, on their way in or out. That includes ARP and neighbour discovery, and packets that it redirects or should forward for pods. The table, chain, rule and set are named where reading nftables and iptables-legacy can tell them. So is a tc filter, an XDP program or an IPsec policy that drops them.",
		"Allow the traffic in that firewall. The finding gives the command for the one in use.",
	},
	{
		KernelDrop, always,
		"A host's kernel discards packets for a reason that is no firewall's, and that has no code of its own. The finding gives the kernel's word for it, the function and the device.",
		"Look the reason up in the kernel's include/net/dropreason-core.h.",
	},
	{
		ChecksumError, always,
		"Packets arrive with a wrong checksum, and are discarded. The sender is named, or the receiver if several senders' packets are wrong only there.",
		"Turn that card's checksum offload off with `ethtool -K`. If that does not help, suspect what rewrites packets on the way.",
	},
	{
		ForwardingOff, always,
		"A node has pods, and a sysctl keeps it from forwarding their packets.",
		"Set the sysctl, as the finding's command does, and find what turned it off.",
	},
	{
		OverlayMismatch, always,
		"A tunnel of the pod network has another endpoint, MAC, VNI or port for a peer than the peer has. The node is the one with the wrong entry, or the peer if all others have the same. Or the plug-in chose a node address that the others cannot use.",
		"Restart the network plug-in's pod on that node, or tell the plug-in which interface to use.",
	},
	{
		SourceFiltered, "Error, or a warning under --probe-foreign if the pod network is to use a tunnel.",
		"The network carries a host's own address, and drops the packets from or to its pods' addresses, or a virtual IP that it holds.",
		"Allow the pod range or the virtual IP on the host's port, as by turning a cloud's source/destination check off. Pods can use an overlay instead.",
	},
	{
		NetworkBlock, "Error, or a warning if only fragments are lost.",
		"Requests, answers or ARP leave one host and never reach the other, even if something on the way answers in its place. The node is the host that the losses share, or for one pair the sender of the lost packets. With an endpoint, only the caller's side is seen, which shows a balancer that hands a backend its own connection.",
		"Check the ACLs, security groups and firewalls between the hosts.",
	},
	{
		Partition, always,
		"A network has fallen into groups of hosts that exchange nothing.",
		"Find what each group shares, and check the links and rules between the groups.",
	},
	{
		FlowLoss, always,
		"The same share of flows always fails while the others always work, as with one dead path among several of equal cost.",
		"Give the network team the failing and the passing flow from the evidence.",
	},
	{
		PacketLoss, "Error, or a warning where the spec allows that much.",
		"More packets than the limit, 1% by default, are lost between hosts, whatever their flow.",
		"Look at the error and drop counters, cables and transceivers on that way.",
	},
	{
		RateLimit, never,
		"Probes are dropped when they come quickly, by a rule of the host's or by the network.",
		"Nothing, if the limit is above what the cluster sends when many nodes connect at once.",
	},
	{
		UnexpectedOpen, always,
		"A path that a rule wants blocked is open, whether or not a service listens yet. The node is its source.",
		"Block it on either host or between them, or change the rule.",
	},
	{
		ServiceMisbound, always,
		"A service holds a named port, and listens on none of the node's checked addresses.",
		"Have it listen on the node's address, or leave the port out of the check.",
	},
	{
		ServiceAbsent, "Error, or a warning for a virtual IP that no endpoint needs, and for a backend that may only have been passed over.",
		"A rule expects a port to be serving, and nothing listens on it. For a profile's rule, one of the node's checked addresses is enough. Or an endpoint refuses connections, or answers with a status of 500 or above, or with another than it should. Or no machine holds its address, or a virtual IP. Or one backend of a balancer is dead or gets no requests. Or TLS or HTTP was asked for, and the port answers in another protocol. Or the Service of cluster DNS has no ready endpoint, or a DNS pod or an API server refuses connections.",
		"Start the service, or correct the node's role or state, or the protocol.",
	},
	{
		ServiceStalled, always,
		"The network delivers, and the service does not answer: its accept queue stays full, or it accepts and then leaves a TLS handshake or an HTTP request unanswered. Behind a balancer, the node is the backend. Or a DNS pod is silent.",
		"See whether the service is hung or overloaded.",
	},
	{
		ServiceRules, always,
		"A node does not pass pods' connections to a Service on as it should. Its rules are missing or out of date, or its bridge carries the answers past them, or a pod cannot reach itself through a Service. Where a BPF program handles Services, the finding says only what the calls show.",
		"See that kube-proxy, or what replaces it, runs on the node and reaches the API. For a bridge, the finding gives the command.",
	},
	{
		PortTaken, "Error, or a warning for a tunnel device whose socket the network plug-in can share.",
		"On a node that is declared a candidate, a process or a tunnel device already holds a port that a Kubernetes platform, its network plug-in or another profile's service will need.",
		"Stop the process or delete the device. If the node has joined already, declare it joined.",
	},
	{
		TLSInvalid, "Error, or a warning if no CA is given and the endpoint is not the Kubernetes API.",
		"A service's certificate does not verify against the given CA: it has expired, is not valid yet, is for other names, or has another authority. Or, with no CA, one backend of a balancer has a certificate that has expired or is for other names, and the others do not. Or the certificate of an inventory's API has expired.",
		"Issue the certificate again, or correct the clock or the CA file. See whether clients reach the right machine.",
	},
	{
		Latency, "Error if the spec or a profile sets the limit, otherwise a warning.",
		"Round trips stay above the limit, 100 ms by default, when they are timed again and again.",
		"Look for a detour, a full queue or a traffic shaper on that way. If the distance is meant, set limits.latency in the spec.",
	},
	{
		ClockSkew, always,
		"The clocks of nodes differ by more than the limit, 2 s by default, and the error of measurement together. The node is one that differs from the majority; without a majority none is named.",
		"See that the time service runs on each node, and reaches the same servers.",
	},
	{
		ProxyIntercept, never,
		"A host's proxy settings would send traffic within the cluster to the proxy.",
		"Add the entries that the finding names to NO_PROXY, in the file that it names.",
	},
	{
		EndpointLocal, never,
		"An endpoint's address loops back to the caller: the node holds it, as on kube-ipvs0 or lo, or its firewall redirects it to itself. The result from that node says nothing of the real endpoint.",
		"Nothing, if a proxy on the node is meant to serve it. Check from a node that does not have it too.",
	},
	{
		DNSMismatch, "Error, or a warning if it is only a node's own name on loopback, or all agree on an address outside the cluster's network.",
		"Nodes resolve a name differently, a node's name leads to another machine, or localhost is not loopback. The evidence has each answer, with the line or the server that gave it. Answers that share an address agree. Or a DNS pod gives another address for the API's name.",
		"Correct the line of /etc/hosts or the DNS record that the finding names.",
	},
	{
		DNSFailure, "Error if an endpoint's name does not resolve, or the API's in a pod, otherwise a warning.",
		"A name does not resolve, or only for programs that use glibc, or only after a wait for a dead name server. The evidence has what each source said. If no node knows another by name, there is only a note in JSON. Or a DNS pod, or the name server that a node gives its pods, does not know the API's name.",
		"Add the name to DNS or /etc/hosts, or correct /etc/resolv.conf or /etc/nsswitch.conf, as the finding says.",
	},
	{
		KernelLimit, whenHarmful,
		"The connection tracking table or a neighbour table is full, nearly full, or too small for the cluster.",
		"Raise the sysctl that the finding names.",
	},
	{
		Unexplained, always,
		"Paths fail, and no rule explains them. The evidence is the raw observations.",
		"Give the agents CAP_NET_RAW if they lack it, and run `probemeshctl probe SRC DST --pcap FILE` on one of the paths.",
	},
}
