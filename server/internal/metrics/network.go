package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
)

// longestLabel holds any host name.
const longestLabel = 253

var findingLabels = []string{"code", "severity", "node", "interface", "direction"}

var (
	checkResult     = describe("probemesh_check_result", "1 for the result of the last scheduled run (pass, fail, inconclusive or error), 0 for the others.", "result")
	checkTime       = describe("probemesh_check_timestamp_seconds", "When a scheduled run last gave a report.")
	checkDuration   = describe("probemesh_check_duration_seconds", "How long the last scheduled run with a report took.")
	findings        = describe("probemesh_findings", "Findings of the last scheduled report, and if it was inconclusive the earlier errors that it did not clear. A waived finding is a warning.", findingLabels...)
	findingPaths    = describe("probemesh_finding_paths", "Paths that the findings with these labels affect.", findingLabels...)
	paths           = describe("probemesh_paths", "Paths of the last scheduled run that are passed, failed or unchecked.", "verdict")
	nodePresent     = describe("probemesh_node_present", "1 if the node's agent answered in the last scheduled run, else 0.", "node")
	nodeFailedPaths = describe("probemesh_node_failed_paths", "Failed paths out of (egress) or into (ingress) the node in the last scheduled run, wherever the cause is.", "node", "direction")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// network collects the state of the network. A scrape sees one run, never parts of two.
type network struct {
	mu sync.Mutex
	// lasting stays until the next report, since a run that could not be carried out clears no finding.
	lasting []prometheus.Metric
	// current goes with the next attempt, since nothing may pass that was not checked.
	current []prometheus.Metric

	open openFindings // Only update uses it, and scheduled runs do not overlap.
}

// Describe implements prometheus.Collector.
func (n *network) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{checkResult, checkTime, checkDuration, findings, findingPaths, paths, nodePresent, nodeFailedPaths} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (n *network) Collect(out chan<- prometheus.Metric) {
	n.mu.Lock()
	all := slices.Concat(n.lasting, n.current)
	n.mu.Unlock()
	for _, metric := range all {
		out <- metric
	}
}

func (n *network) update(report *pb.Report, result string) {
	current, lasting := gauges{}, gauges{}
	for _, each := range results {
		current.add(checkResult, oneIf(each == result), each)
	}
	if report != nil {
		current.addPaths(report.GetSummary())
		current.addNodes(report)
		lasting.add(checkTime, float64(time.Now().UnixMilli())/1000)
		lasting.add(checkDuration, report.GetDuration().AsDuration().Seconds())
		lasting.addFindings(n.open.after(report))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.current = current.metrics()
	if report != nil {
		n.lasting = lasting.metrics()
	}
}

// gauges sums the values that have the same labels, since one duplicate fails a whole scrape.
type gauges map[series]float64

type series struct {
	desc   *prometheus.Desc
	labels [5]string
	count  int
}

func (g gauges) add(desc *prometheus.Desc, value float64, labels ...string) {
	key := series{desc: desc, count: len(labels)}
	for i, text := range labels {
		key.labels[i] = label(text)
	}
	g[key] += value
}

// label makes a host's text valid UTF-8, short, and harmless in the text of an alert.
func label(text string) string {
	clean := []rune(words.Clean(text))
	return string(clean[:min(len(clean), longestLabel)])
}

func (g gauges) metrics() (all []prometheus.Metric) {
	for key, value := range g {
		all = append(all, prometheus.MustNewConstMetric(key.desc, prometheus.GaugeValue, value, key.labels[:key.count]...))
	}
	return all
}

func (g gauges) addPaths(summary *pb.Summary) {
	g.add(paths, float64(summary.GetPassed()), "passed")
	g.add(paths, float64(summary.GetFailed()), "failed")
	g.add(paths, float64(summary.GetUnchecked()), "unchecked")
}

func (g gauges) addFindings(all []*pb.Finding) {
	for _, f := range all {
		labels := []string{f.GetCode(), word(f.GetSeverity()), f.GetNode(), f.GetInterface(), word(f.GetDirection())}
		g.add(findings, 1, labels...)
		g.add(findingPaths, float64(f.GetPaths()), labels...)
	}
}

func (g gauges) addNodes(report *pb.Report) {
	egress, ingress := failedPaths(report)
	for _, node := range report.GetNodes() {
		name, presence := node.GetName(), node.GetPresence()
		g.add(nodePresent, oneIf(presence == pb.Presence_PRESENCE_REACHED || presence == pb.Presence_PRESENCE_CONFLICT), name)
		g.add(nodeFailedPaths, float64(egress[name]), name, word(pb.Direction_DIRECTION_EGRESS))
		g.add(nodeFailedPaths, float64(ingress[name]), name, word(pb.Direction_DIRECTION_INGRESS))
	}
}

// failedPaths counts the paths that fail wholly or in part, by the node at either end.
func failedPaths(report *pb.Report) (egress, ingress map[string]int) {
	egress, ingress = map[string]int{}, map[string]int{}
	endpoints := report.GetEndpoints()
	for _, verdict := range report.GetVerdicts() {
		if verdict.GetVerdict() < pb.Verdict_VERDICT_PARTIAL {
			continue
		}
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			egress[endpoints[verdict.GetSource()].GetNode()]++
			ingress[endpoints[destination].GetNode()]++
		}
	}
	ends := report.GetPods().GetEnds()
	for _, verdict := range report.GetPodVerdicts() {
		if verdict.GetVerdict() < pb.Verdict_VERDICT_PARTIAL {
			continue
		}
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			egress[ends[verdict.GetSource()].GetNode()]++
			ingress[ends[destination].GetNode()]++
		}
	}
	for _, result := range report.GetEndpointResults() {
		if result.GetVerdict() >= pb.Verdict_VERDICT_PARTIAL {
			for _, node := range result.GetNodes() {
				egress[node]++
			}
		}
	}
	return egress, ingress
}
