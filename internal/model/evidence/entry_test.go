package evidence

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestAnEntryNamesItsFaultsInBoundedSpace(t *testing.T) {
	report := &pb.Report{Findings: []*pb.Finding{
		{Code: "firewall-block", Message: "n1 drops\x1b"},
		{Code: "firewall-block", Message: strings.Repeat("é", 500)},
		{Code: "firewall-block", Message: "n3 drops"},
		{Code: "link-down", Message: "n4 eth0 is down"},
	}}
	want := []string{`n1 drops\x1b`, "n4 eth0 is down", strings.Repeat("é", longestHeadline-1) + "…"}
	if difference := cmp.Diff(want, Entry(report).GetHeadlines()); difference != "" {
		t.Error(difference)
	}
}
