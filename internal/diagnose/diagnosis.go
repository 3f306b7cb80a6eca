package diagnose

import (
	"slices"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// The evidence's types, by shorter names.
type (
	node     = evidence.Node
	endpoint = evidence.Endpoint
	path     = evidence.Path
	pair     = evidence.Pair
	probe    = evidence.Probe
	leg      = evidence.Leg
)

// diagnosis is what the rules work on.
type diagnosis struct {
	*evidence.Evidence
	policy *plan.Policy

	probes     []*probe // those that say something about their path
	legs       []leg    // of probes
	legsFrom   map[*endpoint][]leg
	legsTo     map[*endpoint][]leg
	stalls     map[*endpoint][]*probe // by the endpoint that waited for its neighbour
	channels   map[channel]traffic
	arrived    map[pair]bool
	distrusted map[path]bool
	exclusions map[string][]*pb.Exclusion // by node
	alive      func() map[*endpoint]bool

	directory
	nameNotes []string
	visits    []*visit

	causes  []*cause
	blame   map[*probe]*cause
	spoiled map[path]*cause // the paths whose exchange failed
	gaps    []gap
}

// cause is a finding in the making.
type cause struct {
	*pb.Finding
	// taints, if set, picks paths that the cause affects whether or not a probe on them was lost.
	taints func(path) bool
	// absolute says that the affected paths fail although packets get through.
	absolute    bool
	worthPacing []path

	peers map[string]bool
	ports map[port.Port]bool
	// sizeLimit is the largest packet that passes a black hole.
	sizeLimit int
}

func newDiagnosis(ev *evidence.Evidence, policy *plan.Policy) *diagnosis {
	d := &diagnosis{Evidence: ev, policy: policy, arrived: map[pair]bool{}, distrusted: map[path]bool{}, blame: map[*probe]*cause{}}
	for _, group := range each.GroupBy(ev.Probes, pathOf) {
		d.distrusted[group.Key] = ev.Swept(group.Key) && refusesCrafted(group.Items) || !ev.Works(group.Key) && favoursCrafted(group.Items)
	}
	d.probes = each.Where(ev.Probes, func(p *probe) bool {
		crafted := p.Trace.GetMethod() == pb.Method_METHOD_PACKET || p.Framed()
		return p.Place != evidence.Unsent && !disturbed(p) && p.Trace.GetChosenSource() == "" && (!crafted || !d.distrusted[p.Path])
	})
	for _, p := range d.probes {
		d.legs = append(d.legs, p.Legs()...)
	}
	for _, l := range d.legs {
		d.arrived[l.Pair] = d.arrived[l.Pair] || !l.Lost && !sentByStandby(l)
	}
	d.exclusions = each.Index(ev.Report.GetExclusions(), func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() })
	d.stalls = each.Index(each.Where(d.probes, func(p *probe) bool { return p.Place.Stalled() }), func(p *probe) *endpoint { return p.Way().From })
	d.alive = sync.OnceValue(d.liveEndpoints)
	d.channels = tallyChannels(ev, d.legs)
	d.legsFrom = each.Index(d.legs, func(l leg) *endpoint { return l.From })
	d.legsTo = each.Index(d.legs, func(l leg) *endpoint { return l.To })
	return d
}

// refusesCrafted reports whether something on a path that works stops every crafted packet, as a
// firewall that matches on the owner of a socket does. Their loss then says nothing of the path.
func refusesCrafted(probes []*probe) bool {
	const enough = 12
	crafted := each.Where(probes, func(p *probe) bool { return p.Trace.GetMethod() == pb.Method_METHOD_PACKET && !p.Padded() })
	socketLost := slices.ContainsFunc(probes, func(p *probe) bool { return p.Trace.GetMethod() == pb.Method_METHOD_SOCKET && p.Lost() })
	return len(crafted) >= enough && !socketLost && each.Count(crafted, (*probe).Lost) == len(crafted)
}

// favoursCrafted reports whether every bare SYN gets through on a path where no connection does.
func favoursCrafted(probes []*probe) bool {
	crafted := each.Where(probes, func(p *probe) bool { return p.Ordinary() && !p.BySocket() })
	return len(crafted) > 0 && !slices.ContainsFunc(crafted, (*probe).Lost)
}

func sentByStandby(l leg) bool {
	return !l.Reply && len(l.Out) == 1 && l.From.Stack.Standby(l.From.Node.Host.Link(l.Out[0]))
}

// reaches reports whether any packet has got from one endpoint to the other.
func (d *diagnosis) reaches(way pair) bool {
	return d.arrived[way] || slices.ContainsFunc(d.Between(way), d.Swept) ||
		slices.ContainsFunc(d.Between(way.Reverse()), func(p path) bool { return !p.Port.IsOneWay() && d.Swept(p) })
}

// open reports whether a small probe was lost, and no rule has explained it yet.
func (d *diagnosis) open(p *probe) bool { return p.Lost() && !p.Padded() && d.blame[p] == nil }

// openWhere returns the open losses that keep accepts.
func (d *diagnosis) openWhere(keep func(*probe) bool) []*probe {
	return each.Where(d.probes, func(p *probe) bool { return d.open(p) && keep(p) })
}

// openLeg reports whether a packet of any size was lost between the hosts, with no explanation yet.
func (d *diagnosis) openLeg(l leg) bool {
	return l.Lost && d.blame[l.Probe] == nil && l.Probe.ReportedMTU() == 0
}

// counts reports whether a leg is a fair sample: it arrived, or its loss is unexplained.
func (d *diagnosis) counts(l leg) bool { return !l.Lost || d.openLeg(l) }

func (d *diagnosis) fail(code Code, finding *pb.Finding) *cause {
	return d.add(code, pb.Severity_SEVERITY_ERROR, finding)
}

func (d *diagnosis) warn(code Code, finding *pb.Finding) *cause {
	return d.add(code, pb.Severity_SEVERITY_WARNING, finding)
}

func severity(isError bool) pb.Severity {
	if isError {
		return pb.Severity_SEVERITY_ERROR
	}
	return pb.Severity_SEVERITY_WARNING
}

// failIfHarmful reports an oddity: an error if it explains losses, and otherwise a warning.
func (d *diagnosis) failIfHarmful(code Code, finding *pb.Finding, lost []*probe) *cause {
	if len(lost) == 0 {
		return d.warn(code, finding)
	}
	return d.explain(d.fail(code, finding), lost)
}

func (d *diagnosis) add(code Code, severity pb.Severity, finding *pb.Finding) *cause {
	finding.Code, finding.Severity = string(code), severity
	c := &cause{Finding: finding, peers: map[string]bool{}, ports: map[port.Port]bool{}}
	d.causes = append(d.causes, c)
	return c
}

// explain gives probes that have no cause yet to c.
func (d *diagnosis) explain(c *cause, probes []*probe) *cause {
	for _, p := range probes {
		if d.blame[p] == nil {
			d.blame[p] = c
			c.concerns(p.Path)
		}
	}
	return c
}

// explainAll gives c every lost probe that keep accepts, of any size.
func (d *diagnosis) explainAll(c *cause, keep func(*probe) bool) *cause {
	return d.explain(c, each.Where(d.probes, func(p *probe) bool { return p.Lost() && keep(p) }))
}

// found returns an earlier finding on an interface, or nil.
func (d *diagnosis) found(n *node, link *pb.Link, codes ...Code) *cause {
	for _, c := range d.causes {
		if c.GetNode() == n.GetName() && c.GetInterface() == link.GetName() && slices.Contains(codes, Code(c.GetCode())) {
			return c
		}
	}
	return nil
}

func (c *cause) isError() bool { return c.GetSeverity() == pb.Severity_SEVERITY_ERROR }

func (c *cause) concerns(p path) {
	c.peers[p.Source.Node.GetName()], c.peers[p.Destination.Node.GetName()], c.ports[p.Port] = true, true, true
}

// finish fills in the peers and ports, and makes the text safe: a saved report may hold anything.
func (c *cause) finish(label func(port.Port) string) *pb.Finding {
	for _, peer := range c.GetPeers() {
		c.peers[peer] = true
	}
	delete(c.peers, c.GetNode())
	c.Peers = nil
	for peer := range c.peers {
		c.Peers = append(c.Peers, peer)
	}
	slices.SortFunc(c.Peers, words.CompareNames)
	var ports []port.Port
	for p := range c.ports {
		ports = append(ports, p)
	}
	slices.SortFunc(ports, port.Compare)
	c.Ports = each.Map(ports, label)
	c.Message, c.Remedy = words.Clean(c.GetMessage()), words.Clean(c.GetRemedy())
	c.Evidence = each.Map(each.Where(c.GetEvidence(), func(line string) bool { return line != "" }), words.Clean)
	return c.Finding
}

// device is an interface of a node.
type device struct {
	node *node
	link *pb.Link
}

func deviceOf(e *endpoint) device { return device{e.Node, e.Link} }

func (v device) String() string { return v.node.GetName() + " " + v.link.GetName() }

// finding starts a finding on the device.
func (v device) finding() *pb.Finding {
	return &pb.Finding{Node: v.node.GetName(), Interface: v.link.GetName()}
}

func pathOf(p *probe) path      { return p.Path }
func probeOf(l leg) *probe      { return l.Probe }
func isLost(l leg) bool         { return l.Lost }
func isSmall(l leg) bool        { return !l.Probe.Padded() }
func portOf(p *probe) port.Port { return p.Port }
