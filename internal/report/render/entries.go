package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const (
	// mostVariants is how many different messages an entry shows.
	mostVariants = 8
	// mostFurtherEvidence is how many lines an entry shows beyond those of its first finding.
	mostFurtherEvidence = 8
	// mostNamed is how many nodes a list of an entry names.
	mostNamed = 40
)

// entry is one cause as a person reads it: a finding, or those of several nodes that call for the same remedy.
type entry struct {
	findings []*pb.Finding
	shapes   *shapes // needed only for several
}

// entriesOf folds a report's findings, and keeps their order.
func entriesOf(report *pb.Report) (entries []entry) {
	s := newShapes(report)
	for _, group := range each.GroupBy(report.GetFindings(), s.cause) {
		if group.Items[0].GetNode() != "" && len(nodesOf(group.Items)) > 1 {
			slices.SortStableFunc(group.Items, func(a, b *pb.Finding) int { return words.CompareNames(a.GetNode(), b.GetNode()) })
			entries = append(entries, entry{group.Items, s})
			continue
		}
		for _, f := range group.Items {
			entries = append(entries, entry{[]*pb.Finding{f}, s})
		}
	}
	return entries
}

// cause is equal for the findings that make one entry.
func (s *shapes) cause(f *pb.Finding) string {
	subject := strings.Join(f.GetPorts(), " ")
	// One firewall rule stops different ports on nodes of different roles. The evidence begins with the rule.
	if f.GetCode() == string(finding.FirewallBlock) && len(f.GetEvidence()) > 0 {
		subject = s.ofEvidence(f, f.GetEvidence()[0])
	}
	return fmt.Sprintf("%q", []any{
		f.GetCode(), f.GetSeverity(), f.GetDirection(), strconv.FormatBool(f.GetNode() == ""), f.GetInterface(), f.GetWaived(), s.of(f, f.GetRemedy()), subject,
	})
}

func nodesOf(findings []*pb.Finding) []string { return each.Distinct(findings, (*pb.Finding).GetNode) }

// first stands for the entry in what all its findings share.
func (e entry) first() *pb.Finding { return e.findings[0] }

func (e entry) folded() bool { return len(e.findings) > 1 }

// others returns the lines that follow the first finding's message, and name the other nodes.
func (e entry) others() (lines []string) {
	if !e.folded() {
		return nil
	}
	variants := e.variants()
	for i, variant := range each.AtMost(mostVariants, variants) {
		if i > 0 {
			lines = append(lines, variant[0].GetMessage())
		}
		if alike := nodesOf(variant)[1:]; len(alike) > 0 {
			lines = append(lines, "and likewise on "+nodeList(alike))
		}
	}
	if len(variants) > mostVariants {
		lines = append(lines, "and in other ways on "+nodeList(nodesOf(slices.Concat(variants[mostVariants:]...))))
	}
	return lines
}

// variants groups the findings whose messages say the same, each of its own node: either of the
// same peers, or of all the others in one set of nodes.
func (e entry) variants() (variants [][]*pb.Finding) {
	byPeers, bySet := map[string]int{}, map[string]int{}
	for _, f := range e.findings {
		message := e.shapes.of(f, f.GetMessage())
		set := slices.Sorted(slices.Values(append([]string{f.GetNode()}, f.GetPeers()...)))
		peersKey, setKey := fmt.Sprint(message, f.GetPorts()), fmt.Sprint(withoutPeers(f, message), f.GetPorts(), set)
		i, known := byPeers[peersKey]
		if !known {
			i, known = bySet[setKey]
		}
		if !known {
			i, variants = len(variants), append(variants, nil)
			byPeers[peersKey], bySet[setKey] = i, i
		}
		variants[i] = append(variants[i], f)
	}
	return variants
}

// evidence returns that of the first finding, and then what the others add to it.
func (e entry) evidence() []string {
	if !e.folded() {
		return e.first().GetEvidence()
	}
	var further []string
	told := map[string]bool{}
	for i, f := range e.findings {
		for _, line := range f.GetEvidence() {
			shape := withoutPeers(f, e.shapes.ofEvidence(f, line))
			if i > 0 && !told[shape] {
				further = append(further, f.GetNode()+": "+line)
			}
			told[shape] = true
		}
	}
	if len(further) > mostFurtherEvidence {
		further = append(further[:mostFurtherEvidence], "`-o json` has the evidence of each node.")
	}
	return slices.Concat(e.first().GetEvidence(), further)
}

func (e entry) remedy() string {
	remedy := e.first().GetRemedy()
	if slices.ContainsFunc(e.findings, func(f *pb.Finding) bool { return f.GetRemedy() != remedy }) {
		return remedy + " Do the same for each of the other nodes."
	}
	return remedy
}

// nodeList names more nodes than a sentence does, since each of them must be mended.
func nodeList(names []string) string {
	switch last := len(names) - 1; {
	case last == 0:
		return names[0]
	case last >= mostNamed:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed-1], ", "), len(names)-mostNamed+1)
	default:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
}
