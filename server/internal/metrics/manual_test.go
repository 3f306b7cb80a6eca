package metrics

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/manual"
)

func TestManualIsCurrent(t *testing.T) {
	const page = "../../../docs/metrics.md"
	manual.CheckSection(t, page, "Metrics", describeMetrics(t))
	manual.CheckSection(t, page, "Alerts", describeAlerts(t))
}

func describeMetrics(t *testing.T) string {
	t.Helper()
	m := newMetrics() // The next three calls give every metric a series.
	m.Scheduled(time.Minute, time.Minute)
	m.Loaded("spec", true)
	m.Observe(mesh(2, pb.Result_RESULT_FAIL, block(1)), scheduled, nil)
	families, err := m.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	b.WriteString("\n| Metric | Type | Labels | Value |\n|---|---|---|---|\n")
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "probemesh_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", family.GetName(), word(family.GetType()), strings.Join(labels, ", "), family.GetHelp())
	}
	return b.String()
}

func describeAlerts(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../../deploy/prometheus/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr, For string
				Labels           struct{ Severity string }
			}
		}
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	b.WriteString("\n| Alert | Severity | For | Expression |\n|---|---|---|---|\n")
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			fmt.Fprintf(&b, "| `%s` | %s | %s | `%s` |\n",
				rule.Alert, rule.Labels.Severity, cmp.Or(rule.For, "0m"), strings.Join(strings.Fields(rule.Expr), " "))
		}
	}
	return b.String()
}
