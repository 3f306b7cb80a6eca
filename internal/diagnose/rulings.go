package diagnose

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// rulings gathers the paths and the visits that share a ruling, in the order in which they come.
type rulings struct {
	counts [pb.Verdict_VERDICT_FAILED + 1]uint32

	paths   []*pathGroup
	ended   int                    // how many of them are of earlier sources
	byKey   map[pathKey]*pathGroup // those of the latest source
	reasons map[string]string      // each once: a node that drops out has one for every peer and port
	visited []ruledVisit
	pods    []*podGroup
}

type pathKey struct {
	source *evidence.Endpoint
	port   port.Port
	ruling
}

type pathGroup struct {
	pathKey
	destinations []uint32
}

type ruledVisit struct {
	check.Visit
	ruling
}

func newRulings() *rulings {
	return &rulings{byKey: map[pathKey]*pathGroup{}, reasons: map[string]string{}}
}

func (all *rulings) add(path evidence.Path, r ruling) {
	all.counts[r.verdict]++
	if r == passed {
		return
	}
	if r.cause != nil {
		r.cause.paths++
		r.cause.concerns(path)
	}
	if len(all.paths) > 0 && all.paths[len(all.paths)-1].source != path.Source {
		all.endSource()
	}
	key := pathKey{source: path.Source, port: path.Port, ruling: r}
	group := all.byKey[key]
	// The barred paths begin again with the first destination.
	if group == nil || path.Destination.Position <= group.destinations[len(group.destinations)-1] {
		key.reason = cmp.Or(all.reasons[key.reason], key.reason)
		all.reasons[key.reason], group = key.reason, &pathGroup{pathKey: key}
		all.byKey[key], all.paths = group, append(all.paths, group)
	}
	(*spans.Set)(&group.destinations).Add(path.Destination.Position)
}

// endSource has the latest source's ports that fared alike share one list of destinations, which can be long.
func (all *rulings) endSource() {
	groups := all.paths[all.ended:]
	for i := 1; i < len(groups); i++ {
		if slices.Equal(groups[i].destinations, groups[i-1].destinations) {
			groups[i].destinations = groups[i-1].destinations
		}
	}
	all.ended = len(all.paths)
	clear(all.byKey)
}

func (all *rulings) addVisit(visit check.Visit, r ruling) {
	all.counts[r.verdict]++
	if r.cause != nil {
		r.cause.paths++
	}
	all.visited = append(all.visited, ruledVisit{visit, r})
}

func (all *rulings) summary(nodes int) *pb.Summary {
	passed, unchecked := all.counts[pb.Verdict_VERDICT_PASSED], all.counts[pb.Verdict_VERDICT_UNCHECKED]
	failed := all.counts[pb.Verdict_VERDICT_FAILED] + all.counts[pb.Verdict_VERDICT_PARTIAL]
	return &pb.Summary{Nodes: new(uint32(nodes)), Paths: new(passed + failed + unchecked), Passed: &passed, Failed: &failed, Unchecked: &unchecked}
}

// protos needs the causes in the order of the report's findings.
func (all *rulings) protos(causes []*cause) (verdicts []*pb.PathVerdict, visits []*pb.EndpointResult) {
	positionOf := func(c *cause) *uint32 {
		if c == nil {
			return nil
		}
		return new(uint32(slices.Index(causes, c)))
	}
	for _, group := range all.paths {
		verdicts = append(verdicts, &pb.PathVerdict{
			Source: group.source.Position, Destinations: group.destinations, Port: group.port.Proto(),
			Verdict: group.verdict, Reason: group.reason, Finding: positionOf(group.cause),
		})
	}
	withoutCaller := func(v ruledVisit) ruledVisit {
		v.Node = nil
		return v
	}
	for _, alike := range each.GroupBy(all.visited, withoutCaller) {
		v := alike.Key
		result := &pb.EndpointResult{
			Endpoint: uint32(v.Endpoint), Url: words.Clean(v.URL), Holder: v.Holder, Origin: words.Clean(v.Origin), Detail: words.Clean(v.Detail),
			Nodes:   say.Names(each.Map(alike.Items, func(v ruledVisit) *evidence.Node { return v.Node })),
			Verdict: v.verdict, Finding: positionOf(v.cause),
		}
		if v.ServicePort.Valid() {
			result.ServicePort = v.ServicePort.Proto()
		}
		if v.Addr.IsValid() {
			result.Address = v.Addr.String()
		}
		visits = append(visits, result)
	}
	return verdicts, visits
}
