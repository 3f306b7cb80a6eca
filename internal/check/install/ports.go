package install

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// need is a port that a profile's service will bind.
type need struct {
	port port.Port
	rule plan.Rule
}

func (n need) String() string {
	return fmt.Sprintf("The install needs the port for: %s (%s).", n.rule.GetPurpose(), n.rule.GetOrigin())
}

// takenPorts finds what the install will collide with. Only of a declared candidate is it known
// that the holder is not the cluster's own service.
func takenPorts(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		if m := c.Member(n); m.Joined() || m.StateGuessed {
			continue
		}
		for _, needed := range needsOf(c, n) {
			if device := tunnelOn(n, needed.port); device != nil {
				found = append(found, heldByDevice(n, needed, device))
			} else if slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Served(needed.port) }) {
				found = append(found, heldByProcess(n, needed))
			}
		}
	}
	return found
}

// needsOf leaves out the user's own rules, which may be about a service that is there already. So
// may a profile beside those of Kubernetes, since the node is a candidate of that.
func needsOf(c *check.Case, n *evidence.Node) (needs []need) {
	m := c.Member(n)
	for _, rule := range c.Policy.Rules {
		installs := rule.OfKubernetes() || rule.GetFromProfile() && !c.Policy.IsKubernetes()
		if !installs || !rule.Destinations.Has(m) || evidence.Bars(rule.GetExpect()) {
			continue
		}
		for _, r := range rule.Ranges {
			p := port.Port{Protocol: r.Protocol, Number: r.First}
			listed := slices.ContainsFunc(needs, func(other need) bool { return other.port == p })
			if p.HasNumber() && r.Len() == 1 && !listed && !overruled(c, n, p) {
				needs = append(needs, need{p, rule})
			}
		}
	}
	return needs
}

// overruled reports whether a rule of the user's says that the port need not work, or is served already.
func overruled(c *check.Case, n *evidence.Node, p port.Port) bool {
	return slices.ContainsFunc(c.Policy.Rules, func(rule plan.Rule) bool {
		otherwise := rule.GetExpect() == pb.Expectation_EXPECTATION_EITHER || rule.GetExpect() == pb.Expectation_EXPECTATION_SERVING
		return rule.Written() && otherwise && rule.Destinations.Has(c.Member(n)) &&
			slices.ContainsFunc(rule.Ranges, func(r port.Range) bool { return r.Covers(p) })
	})
}

// tunnelOn returns a device that holds a port. One that is down has no socket.
func tunnelOn(n *evidence.Node, p port.Port) *pb.Link {
	holders := each.Where(n.Host.GetLinks(), func(link *pb.Link) bool {
		held, err := port.Parse(link.GetTunnel().GetProtocol())
		return err == nil && link.GetUp() && held.Carrier().Contains(p.Carrier())
	})
	if len(holders) == 0 {
		return nil
	}
	return holders[0]
}

func heldByDevice(n *evidence.Node, needed need, device *pb.Link) *finding.Finding {
	f := &finding.Finding{
		Code: finding.PortTaken, Where: finding.Place{Node: n.GetName(), Interface: device.GetName(), Ports: []port.Port{needed.port}},
		Message:  fmt.Sprintf("%s is a candidate, and its tunnel device %s already holds %s", n.GetName(), device.GetName(), needed.port.Carrier()),
		Evidence: []string{needed.String()},
		Remedy: fmt.Sprintf("If an earlier install left it, delete it with %s. If the node has joined already, declare it joined.",
			shell.Command{"ip", "link", "delete", "dev", device.GetName()}),
	}
	// The kernel lets VXLAN devices share a socket, unless one of them takes its tunnels from programs.
	external := device.GetTunnel().GetExternal()
	if device.GetTunnel().GetProtocol() == needed.port.String() && external == needed.rule.From("cilium", "openshift") {
		f.Harmless = true
		f.Evidence = append(f.Evidence, "It is of the kind that the network plug-in makes, which may take it over or work beside it.")
	}
	return f
}

func heldByProcess(n *evidence.Node, needed need) *finding.Finding {
	return &finding.Finding{
		Code: finding.PortTaken, Where: finding.Place{Node: n.GetName(), Ports: []port.Port{needed.port}},
		Message:  fmt.Sprintf("%s is a candidate, and something already listens on %s", n.GetName(), needed.port.Carrier()),
		Evidence: []string{needed.String(), "It listens on " + words.List(n.Port(needed.port).GetListeners()) + "."},
		Remedy:   "Stop it, or reset what an earlier install left. If the node has joined already, declare it joined.",
	}
}
