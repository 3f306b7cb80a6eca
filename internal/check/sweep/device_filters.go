package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const (
	onXDP     = pb.DeviceHook_DEVICE_HOOK_XDP
	onIngress = pb.DeviceHook_DEVICE_HOOK_INGRESS
	onEgress  = pb.DeviceHook_DEVICE_HOOK_EGRESS
)

// hook is a place on a device where tc filters or BPF programs run.
type hook struct {
	node   *evidence.Node
	device string
	where  pb.DeviceHook
}

func (h hook) filters() []*pb.DeviceFilter {
	return each.Where(h.node.GetDrops().GetFilters(), func(f *pb.DeviceFilter) bool { return f.GetInterface() == h.device && f.GetHook() == h.where })
}

// counted returns how many packets of any kind the hook has dropped. tc has one count for both ways.
func (h hook) counted() int {
	kind := pb.DropCounterKind_DROP_COUNTER_KIND_TC
	if h.where == onXDP {
		kind = pb.DropCounterKind_DROP_COUNTER_KIND_XDP
	}
	return rise(each.Where(countersOf(h.node, kind), func(counter *pb.DropCounter) bool { return counter.GetName() == h.device }))
}

// accountsFor reports whether the hook's count shows that it took some probes. Nothing else ties
// them to XDP, so its count must not be far above what they and their repeats would make.
func (h hook) accountsFor(probes int) bool {
	const perProbe, background = 10, 100
	return h.counted() >= probes && (h.where != onXDP || h.counted() <= perProbe*probes+background)
}

func countersOf(n *evidence.Node, kind pb.DropCounterKind) []*pb.DropCounter {
	return each.Where(n.GetDrops().GetCounters(), func(counter *pb.DropCounter) bool { return counter.GetKind() == kind })
}

func rise(counters []*pb.DropCounter) (sum int) {
	for _, counter := range counters {
		sum += int(counter.GetRise())
	}
	return sum
}

// hooksAt returns those under an address that have a filter.
func hooksAt(e *evidence.Endpoint, where pb.DeviceHook) []hook {
	if len(e.Node.GetDrops().GetFilters()) == 0 {
		return nil
	}
	hooks := each.Map(slices.Concat(e.Stack.Links, e.Stack.Slaves), func(link *pb.Link) hook { return hook{e.Node, link.GetName(), where} })
	return each.Where(hooks, func(h hook) bool { return len(h.filters()) > 0 })
}

// tcHookOf returns the way that a packet was going on the host that lost it.
func tcHookOf(p *evidence.Probe) pb.DeviceHook {
	if p.Filter().Inbound {
		return onIngress
	}
	return onEgress
}

// suspectHooks returns the hooks with a filter that lie where a packet was last seen.
func suspectHooks(p *evidence.Probe) []hook {
	switch {
	case p.LostOnHost():
		return hooksAt(p.EndAt(p.Filter().Node), tcHookOf(p))
	case p.LastSeen.OnWire(), p.LastSeen == evidence.FollowUpLost:
		unreached := func(h hook) bool { return !slices.Contains(p.Departure().GetInterfaces(), h.device) }
		return append(each.Where(hooksAt(p.Way().From, onEgress), unreached), hooksAt(p.Way().To, onXDP)...)
	default:
		return nil
	}
}

// toldHook returns the hook that the kernel names for a probe, or the zero one.
func toldHook(p *evidence.Probe) hook {
	switch {
	case p.DroppedByXDP():
		return hook{p.Filter().Node, p.Drop().GetInterface(), onXDP}
	case p.DroppedByTC():
		return hook{p.Filter().Node, p.Drop().GetInterface(), tcHookOf(p)}
	default:
		return hook{}
	}
}

// lossesByHook blames a hook on the kernel's word, or where that is lacking on the hook's own count.
func lossesByHook(c *check.Case) []each.Group[hook, *evidence.Probe] {
	blamed := each.GroupBy(c.Unclaimed(func(p *evidence.Probe) bool { return toldHook(p) != hook{} }), toldHook)
	countingHook := func(p *evidence.Probe) hook {
		counting := each.Where(suspectHooks(p), func(h hook) bool { return h.counted() > 0 })
		if len(counting) != 1 || p.LostOnHost() && !isUntold(c, p) {
			return hook{}
		}
		return counting[0]
	}
	for _, group := range each.GroupBy(c.Unclaimed(func(p *evidence.Probe) bool { return countingHook(p) != hook{} }), countingHook) {
		if group.Key.accountsFor(len(group.Items)) && !allWork(c, group.Items) {
			blamed = append(blamed, group)
		}
	}
	return blamed
}

// droppingFilters names the tc filters and BPF programs that drop packets on a device.
func droppingFilters(c *check.Case) (found []*finding.Finding) {
	type losses = each.Group[hook, *evidence.Probe]
	bothWays := func(g losses) hook { // One loader's ingress and egress filters are one cause.
		if g.Key.where == onEgress {
			g.Key.where = onIngress
		}
		return g.Key
	}
	for _, device := range each.GroupBy(lossesByHook(c), bothWays) {
		hooks := each.Distinct(device.Items, func(g losses) hook { return g.Key })
		lost := slices.Concat(each.Map(device.Items, func(g losses) []*evidence.Probe { return g.Items })...)
		if isFault(c, lost) {
			f := describeHooks(c, hooks, lost)
			f.Claims = withStalls(c, device.Key.node, withUntold(c, lost))
			found, c = append(found, f), c.With(f)
		}
	}
	return found
}

func describeHooks(c *check.Case, hooks []hook, lost []*evidence.Probe) *finding.Finding {
	first := hooks[0]
	out := slices.ContainsFunc(hooks, func(h hook) bool { return h.where == onEgress })
	in := slices.ContainsFunc(hooks, func(h hook) bool { return h.where != onEgress })
	what := "a tc filter"
	if first.where == onXDP {
		what = "an XDP program"
	}
	f := &finding.Finding{
		Code: finding.FirewallBlock, Where: finding.Place{Node: first.node.GetName(), Interface: first.device}.Facing(out, in), NamesDropper: true,
		Message: fmt.Sprintf("%s %s: %s %s %s", first.node.GetName(), first.device, what, dropsHowMany(c, lost), lostTraffic(c, first.node, lost, out, in)),
	}
	var shows, removes []shell.Command
	for _, h := range hooks {
		f.Evidence = append(f.Evidence, h.line())
		show, remove := h.commands()
		shows, removes = append(shows, show), append(removes, remove...)
	}
	if !slices.ContainsFunc(lost, func(p *evidence.Probe) bool { return p.Drop() != nil }) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("It counted %s while %s vanished there.", words.Count(first.counted(), "drop"), words.Count(len(lost), "probe")),
			noReasonsLine(first.node))
	}
	f.Remedy = "Find what loaded it, with " + listCommands(shows) + ". If that is in use, as a network plug-in may be, allow the traffic in its policy."
	if len(removes) == len(hooks) {
		f.Remedy += " If it is a leftover, run " + listCommands(removes) + "."
	} else {
		f.Remedy += " If it is a leftover, end the process that holds it, or remove its pin under /sys/fs/bpf or its filter."
	}
	return f
}

func listCommands(commands []shell.Command) string {
	return words.List(each.Unique(each.Map(commands, shell.Command.String)))
}

var hookNames = map[pb.DeviceHook]string{onXDP: "XDP", onIngress: "ingress", onEgress: "egress"}

// line lists what runs on the hook.
func (h hook) line() string {
	place := fmt.Sprintf("%s %s %s", h.node.GetName(), h.device, hookNames[h.where])
	filters := each.Unique(each.Map(h.filters(), say.Filter))
	if len(filters) == 0 {
		return "The filters on " + place + " could not be read."
	}
	return fmt.Sprintf("On %s: %s.", place, strings.Join(filters, "; "))
}

// commands returns one that shows the hook's filters, and one that removes its filter if it has
// only one. Among several, the kernel does not say which dropped a packet.
func (h hook) commands() (show shell.Command, remove []shell.Command) {
	filters, way := h.filters(), hookNames[h.where]
	classic := each.Where(filters, func(f *pb.DeviceFilter) bool { return f.GetClassifier() != "" })
	switch preferences := each.Distinct(classic, (*pb.DeviceFilter).GetPreference); {
	case len(filters) > 0 && len(classic) == len(filters):
		if len(preferences) == 1 {
			remove = []shell.Command{{"tc", "filter", "del", "dev", h.device, way, "pref", strconv.Itoa(int(preferences[0]))}}
		}
		return shell.Command{"tc", "-s", "filter", "show", "dev", h.device, way}, remove
	case len(filters) == 1 && filters[0].GetProgram() != 0:
		if h.where == onXDP {
			remove = []shell.Command{{"ip", "link", "set", "dev", h.device, xdpMode(filters[0]), "off"}}
		}
		return shell.Command{"bpftool", "prog", "show", "id", strconv.Itoa(int(filters[0].GetProgram()))}, remove
	default:
		return shell.Command{"bpftool", "net", "show", "dev", h.device}, nil
	}
}

func xdpMode(program *pb.DeviceFilter) string {
	if program.GetGeneric() {
		return "xdpgeneric"
	}
	return "xdp"
}
