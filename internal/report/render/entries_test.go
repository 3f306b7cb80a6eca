package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func wantCount(t *testing.T, text, part string, want int) {
	t.Helper()
	if got := strings.Count(text, part); got != want {
		t.Errorf("%q occurs %d times, want %d:\n%s", part, got, want, text)
	}
}

func TestUnknownHostKeysAreOneEntry(t *testing.T) {
	report := fixture.Report(fixture.Flat(2), "6443")
	refuse := func(name, target string, failure pb.LoginFailure, reason string) {
		report.Nodes = append(report.Nodes, &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_UNREACHABLE,
			Login: &pb.Login{Target: target, Failure: failure, Reasons: []string{reason}}})
	}
	for _, i := range []int{10, 11, 12, 7, 8, 9} {
		refuse(fmt.Sprint("w", i), fmt.Sprintf("admin@192.0.2.%d:22", i), pb.LoginFailure_LOGIN_FAILURE_HOST_KEY,
			fmt.Sprintf("No ED25519 host key is known for 192.0.2.%d.", i))
	}
	refuse("w13", "192.0.2.13", pb.LoginFailure_LOGIN_FAILURE_REFUSED, "Connection refused")
	ev := load(t, report)

	for _, text := range []string{Matrix(ev, false, Style{}), Markdown(ev), JUnit(report)} {
		wantCount(t, text, "Verify the key", 1)
		wantCount(t, text, "host key is known", 1)
		wantCount(t, text, "and likewise on w8, w9, w10, w11 and w12", 1)
		wantCount(t, text, "that sshd runs", 1)
	}
	wantPrefix(t, Matrix(ev, false, Style{}), "FAIL  2 paths passed, 2 causes on 7 nodes, ")
	cases := parseJUnit(t, JUnit(report)).Suites[2].Cases
	wantText(t, cases[0].Name+"; "+cases[1].Name, "node-unreachable (several nodes); node-unreachable w13")
	if len(report.GetFindings()) != 7 {
		t.Errorf("want a finding for each node in the report, and got %v", report.GetFindings())
	}
}

func blocked(node, port, rule string, peers ...string) *pb.Finding {
	return &pb.Finding{
		Code: "firewall-block", Severity: pb.Severity_SEVERITY_ERROR, Node: node, Ports: []string{port}, Peers: peers,
		Message:  fmt.Sprintf("%s's firewall drops %s from %s", node, port, strings.Join(peers, " and ")),
		Evidence: []string{rule, fmt.Sprintf("%d packets reached the host.", 6*len(peers))}, Remedy: "Accept it.",
	}
}

func TestFoldingHidesNoDifference(t *testing.T) {
	const policy = "chain INPUT: policy DROP"
	withLine := func(f *pb.Finding, line string) *pb.Finding {
		f.Evidence = append(f.Evidence, line)
		return f
	}
	waived := blocked("n2", "22/tcp", policy, "n3")
	waived.Waived = "known"
	for name, c := range map[string]struct {
		findings []*pb.Finding
		entries  int
		added    []string // to the first finding
	}{
		"each drops all the others": {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n2", "n3"), blocked("n2", "22/tcp", policy, "n1", "n3")},
			1, []string{"and likewise on n2"}},
		"each drops one peer": {[]*pb.Finding{blocked("n1", "22/tcp", "drop (handle 2)", "n3"), blocked("n2", "22/tcp", "drop (handle 9)", "n3")},
			1, []string{"and likewise on n2"}},
		"other peers": {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), blocked("n2", "22/tcp", policy, "n4")},
			1, []string{"n2's firewall drops 22/tcp from n4"}},
		"other ports": {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), blocked("n2", "80/tcp", policy, "n3")},
			1, []string{"n2's firewall drops 80/tcp from n3"}},
		"more evidence": {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), withLine(blocked("n2", "22/tcp", policy, "n3"), "It is managed.")},
			1, []string{"and likewise on n2", "n2: It is managed."}},
		"other rules":   {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), blocked("n2", "22/tcp", "dport 22 drop", "n3")}, 2, nil},
		"one is waived": {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), waived}, 2, nil},
		"on one node":   {[]*pb.Finding{blocked("n1", "22/tcp", policy, "n3"), blocked("n1", "80/tcp", policy, "n3")}, 2, nil},
	} {
		entries := entriesOf(&pb.Report{Findings: c.findings})
		added := slices.Concat(entries[0].others(), entries[0].evidence()[len(c.findings[0].GetEvidence()):])
		if len(entries) != c.entries || !slices.Equal(added, c.added) {
			t.Errorf("%s: got %d entries, and the first adds %q", name, len(entries), added)
		}
	}
}

func TestRoutineNotesAreOnlyInJSON(t *testing.T) {
	report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: &pb.Spec{
		Rules:   []*pb.Rule{{From: []string{"all"}, To: []string{"all"}, Ports: []string{"6443/tcp"}}},
		Remarks: []string{"The switch was left out."},
	}})
	if err != nil {
		t.Fatal(err)
	}
	ev := load(t, report)
	for _, text := range []string{Matrix(ev, false, Style{}), Markdown(ev), JUnit(report)} {
		wantCount(t, text, "pod traffic", 0)
		wantCount(t, text, "The switch was left out.", 1)
	}
	encoded, err := JSON(report)
	if err != nil {
		t.Fatal(err)
	}
	wantCount(t, string(encoded), "pod traffic", 1)
}

func TestARuleThatSelectsNothingShowsOnlyIfItMayBeAMistake(t *testing.T) {
	for _, c := range []struct {
		fromProfile bool
		only        []string
		want        int
	}{{false, nil, 1}, {true, nil, 0}, {false, []string{"n1"}, 0}} {
		report := gate()
		report.RuleResults[3].Rule.FromProfile, report.Request.Only = c.fromProfile, c.only
		ev := asConcluded(t, report)
		for _, text := range []string{Matrix(ev, false, Style{}), Markdown(ev), JUnit(report)} {
			wantCount(t, text, "etcd peers", c.want)
		}
	}
}

func TestMarkdownNamesItsRun(t *testing.T) {
	report := gate()
	report.Id, report.Started = "00c0ffee", timestamppb.New(time.Date(2027, 5, 31, 8, 30, 0, 0, time.UTC))
	wantCount(t, Markdown(asConcluded(t, report)), "\nRun 00c0ffee, started 2027-05-31 08:30:00 UTC\n", 1)
}

func TestMarkdownHasCodeSpansOnlyWhereNeeded(t *testing.T) {
	for _, text := range []string{
		"Give --ssh-user, or add it to NO_PROXY in /etc/hosts:2.", "joined+control-plane (hosts.ini:3)",
		`-A INPUT -j DROP, iifname "eth0" ip saddr { 192.0.2.1, 192.0.2.2 }`, "(see `nft list ruleset`).",
	} {
		wantText(t, prose(text), text)
	}
	wantText(t, prose("from (2001:db8:a:b::1), by ann@n1."), "from (`2001:db8:a:b::1`), by `ann@n1`.")
}

func TestJUnitSkipsOnlyTheRulesThatAFindingExplains(t *testing.T) {
	for name, c := range map[string]struct {
		result  *pb.RuleResult
		skipped bool
	}{
		"failed by a finding":    {&pb.RuleResult{Failed: 1, Findings: []uint32{0}}, true},
		"absent with an error":   {&pb.RuleResult{Passed: 1, Absent: []string{"n1"}}, true},
		"absent under a waiver":  {&pb.RuleResult{Passed: 1, Absent: []string{"n2"}}, false},
		"absent, and unchecked":  {&pb.RuleResult{Unchecked: 1, Absent: []string{"n1"}}, false},
		"failed with no finding": {&pb.RuleResult{Failed: 1}, false},
	} {
		report := gate()
		report.RuleResults = []*pb.RuleResult{c.result}
		got := parseJUnit(t, JUnit(report)).Suites[1].Cases[0]
		if (got.Skipped != nil) != c.skipped || (got.Error == nil && got.Failure == nil) != c.skipped {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAFoldedCauseKeepsEachNodesCommands(t *testing.T) {
	long := "allow " + strings.Repeat("192.0.2.1 ", 20) + "end"
	report := gate()
	report.Findings, report.Verdicts, report.RuleResults = nil, nil, nil
	for _, c := range []*pb.Command{{Node: "n1", Command: long}, {Node: "n2", Command: "allow 192.0.2.9"}, {Node: "n3", Command: long}} {
		f := blocked(c.GetNode(), "22/tcp", "policy DROP", "n4")
		f.Commands = []*pb.Command{c}
		report.Findings = append(report.Findings, f)
	}
	ev := asConcluded(t, report)
	for _, text := range []string{Matrix(ev, false, Style{}), Markdown(ev), parseJUnit(t, JUnit(report)).Suites[1].Cases[0].Failure.Text} {
		text = strings.ReplaceAll(text, "\n    ", "\n")
		wantCount(t, text, "# as root on n1, n3\n"+long+"\n", 1)
		wantCount(t, text, "# as root on n2\nallow 192.0.2.9", 1)
		wantCount(t, text, "# as root", 2)
	}
}

func TestTheNotesComeFirstWhereOnlyTheyExplainTheVerdict(t *testing.T) {
	for result, first := range map[pb.Result]bool{pb.Result_RESULT_INCONCLUSIVE: true, pb.Result_RESULT_PASS: false} {
		report := gate()
		report.Findings, report.Verdicts, report.RuleResults, report.Notes = nil, nil, nil, []string{"Why."}
		report.Summary = &pb.Summary{Result: result}
		text := Matrix(asConcluded(t, report), false, Style{})
		wantCount(t, text, verdictWord(report).text, 1)
		wantCount(t, text, "note: Why.", 1)
		if got := strings.Split(text, "\n")[2] == "note: Why."; got != first {
			t.Errorf("got\n%s", text)
		}
	}
}
