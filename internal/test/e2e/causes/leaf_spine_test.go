package causes

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

var fabrics = flag.Int("fabrics", 0, "how many random leaf-spine cases to run; without it, two whose faults leave nothing to chance")

// hopBars is the percentage of cases whose first suspects must be right, by the number of faults.
var hopBars = map[int]int{1: 95, 2: 90}

// hopCase is a fabric with its faults, and how they were placed.
type hopCase struct {
	*lab.LeafSpine
	dice
	port     string
	request  lab.Match
	traits   []string
	culprits []*lab.Host // the last router before each fault

	noticed, right, misled, allNamed bool
}

// hopFault plants a fault between two routers, of which the first is the last that its packets pass.
type hopFault struct {
	name  string
	plant func(c *hopCase, from, to *lab.Host)
}

var (
	blockingACL = hopFault{"an ACL", func(c *hopCase, from, _ *lab.Host) { from.Firewall(lab.Forward).Drop(c.request) }}
	hopFaults   = []hopFault{
		blockingACL,
		{"dead", func(c *hopCase, from, to *lab.Host) { c.Wire(from, to).Drop() }},
		{"lossy", func(c *hopCase, from, to *lab.Host) {
			percent := pick(c.dice, 20, 30, 50, 70)
			c.traits = append(c.traits, fmt.Sprint(percent, "%"))
			c.Wire(from, to).Drop(lab.Randomly(percent))
		}},
		{"narrow", func(c *hopCase, from, to *lab.Host) { c.Wire(from, to).Drop(lab.LongerThan(1400)) }},
		{"loses answers", func(c *hopCase, from, to *lab.Host) { c.Wire(from, to).Drop(lab.TCPReply(6443)) }},
	}
)

func TestRandomFabrics(t *testing.T) {
	count, kinds := *fabrics, hopFaults
	if count == 0 {
		count, kinds = 2, nil
	}
	outcomes := make([]*hopCase, count)
	slots := make(chan struct{}, max(1, *atOnce))
	var running sync.WaitGroup
	for i := range outcomes {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			seed := *firstSeed + uint64(i)
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { outcomes[i] = runHopCase(t, seed, kinds) })
		})
	}
	running.Wait()

	for faults, bar := range hopBars {
		all := each.Where(outcomes, func(c *hopCase) bool { return c != nil && len(c.culprits) == faults })
		noticed := each.Count(all, func(c *hopCase) bool { return c.noticed })
		right := each.Count(all, func(c *hopCase) bool { return c.right })
		t.Logf("faults %d: cases %d, with an error %d, first suspects right %d, every fault named %d, with a wrong suspect %d", faults, len(all), noticed, right,
			each.Count(all, func(c *hopCase) bool { return c.allNamed }), each.Count(all, func(c *hopCase) bool { return c.misled }))
		if 100*right < bar*len(all) {
			t.Errorf("with %d faults, the first suspect was right in fewer than %d%% of the cases", faults, bar)
		}
	}
}

// runHopCase plants one or two faults of some kinds. With no kinds it plants an ACL on a leaf, which stops every flow.
func runHopCase(t *testing.T, seed uint64, kinds []hopFault) *hopCase {
	l, d := lab.New(t), newDice(seed)
	spec := lab.LeafSpineSpec{Leaves: d.between(2, 4), Spines: d.between(2, 4), NodesPerLeaf: 2, IPv6: d.oneIn(3), Unnumbered: d.oneIn(3)}
	c := &hopCase{LeafSpine: l.AddLeafSpine(spec), dice: d, port: "6443", request: lab.TCP(6443), traits: []string{fmt.Sprintf("%+v", spec)}}
	if kinds == nil {
		c.plant(blockingACL, pick(d, c.Leaves...), c.Spines[0])
	} else {
		c.plantSome(kinds)
	}
	// A silent router just before a fault would leave no right answer.
	if router := pick(d, slices.Concat(c.Leaves, c.Spines)...); kinds != nil && d.oneIn(3) && !slices.Contains(c.culprits, router) {
		c.Silence(router)
		c.traits = append(c.traits, router.Name+" is silent")
	}

	report := l.StartMesh().Report("matrix", "--port", c.port, "--network", c.Network()).MayWarn(lab.Finding{})
	c.judge(report)
	if !c.right || c.misled {
		t.Logf("%s\n%s", strings.Join(c.traits, ", "), report)
		if *keep != "" {
			keepReport(t, seed, report)
		}
	}
	return c
}

func (c *hopCase) plantSome(kinds []hopFault) {
	faults := []hopFault{pick(c.dice, kinds...)}
	if c.oneIn(3) {
		faults = append(faults, pick(c.dice, kinds...))
	}
	if c.oneIn(3) && !slices.ContainsFunc(faults, func(f hopFault) bool { return f.name == "loses answers" }) {
		c.port, c.request, c.traits = "6443/udp", lab.UDP(6443), append(c.traits, "UDP")
	}
	leaves := shuffled(c.dice, c.Leaves)
	for i, f := range faults {
		if spine := pick(c.dice, c.Spines...); c.oneIn(2) {
			c.plant(f, spine, leaves[i])
		} else {
			c.plant(f, leaves[i], spine)
		}
	}
}

func (c *hopCase) plant(f hopFault, from, to *lab.Host) {
	c.traits, c.culprits = append(c.traits, fmt.Sprintf("%s to %s: %s", from.Name, to.Name, f.name)), append(c.culprits, from)
	f.plant(c, from, to)
}

// judge counts a case as right if it has a suspect, and each finding's first is just before a fault.
func (c *hopCase) judge(report lab.Report) {
	var all, first []*pb.Suspect
	for _, f := range report.GetFindings() {
		all, first = append(all, f.GetSuspects()...), append(first, each.AtMost(1, f.GetSuspects())...)
	}
	names := func(s *pb.Suspect, router *lab.Host) bool {
		return slices.Contains(c.AddressesOf(router), s.GetAfter())
	}
	wrong := func(s *pb.Suspect) bool {
		return !slices.ContainsFunc(c.culprits, func(router *lab.Host) bool { return names(s, router) })
	}
	c.noticed = slices.ContainsFunc(report.GetFindings(), isError)
	c.right, c.misled = len(first) > 0 && !slices.ContainsFunc(first, wrong), slices.ContainsFunc(all, wrong)
	c.allNamed = !slices.ContainsFunc(c.culprits, func(router *lab.Host) bool {
		return !slices.ContainsFunc(all, func(s *pb.Suspect) bool { return names(s, router) })
	})
}
