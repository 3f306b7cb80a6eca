package render

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// JUnit has no standard. These types keep to what the schema of Jenkins's xUnit plugin allows.
type (
	junitFile struct {
		XMLName xml.Name `xml:"testsuites"`
		Name    string   `xml:"name,attr"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name string `xml:"name,attr"`
		junitCounts
		Skipped int         `xml:"skipped,attr"`
		Cases   []junitCase `xml:"testcase"`
	}
	junitCounts struct {
		Tests    int    `xml:"tests,attr"`
		Failures int    `xml:"failures,attr"`
		Errors   int    `xml:"errors,attr"`
		Time     string `xml:"time,attr"`
	}
	junitCase struct {
		Class   string        `xml:"classname,attr"`
		Name    string        `xml:"name,attr"`
		Time    string        `xml:"time,attr"`
		Failure *junitOutcome `xml:"failure"`
		Error   *junitOutcome `xml:"error"`
		Skipped *junitOutcome `xml:"skipped"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitOutcome struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

// testCase is a case before it is put in JUnit's terms.
type testCase struct {
	suite, name string
	standing    standing
	message     string
	details     []string
	seconds     float64
}

// JUnit returns a report as test results: a case for the verdict, and for each rule, endpoint and cause.
// What is unchecked is an error, since CI systems count a skipped case as a pass.
func JUnit(report *pb.Report) string {
	cases := []testCase{{
		suite: "run", name: "verdict", standing: runStanding(report), message: verdictWord(report).text + ": " + totals(report),
		details: slices.Concat(uncheckedPaths(report), Notes(report)), seconds: report.GetDuration().AsDuration().Seconds(),
	}}
	for _, result := range shownRules(report) {
		details := each.Map(causesOf(report, result), func(f *pb.Finding) string { return f.GetCode() + ": " + f.GetMessage() })
		if len(result.GetAbsent()) > 0 {
			details = append(details, "Absent: "+words.List(result.GetAbsent()))
		}
		c := testCase{
			suite: "rules", name: ruleName(result.GetRule()), standing: ruleStanding(report, result),
			message: "Paths: " + tally(result), details: append(details, "Asked for by "+result.GetRule().GetOrigin()),
		}
		if isExplained(report, result) {
			c = c.explained()
		}
		cases = append(cases, c)
	}
	cases = append(cases, podCases(report)...)
	cases = append(cases, endpointCases(report)...)
	for _, e := range entriesOf(report) {
		f := e.first()
		message := f.GetMessage()
		if e.folded() {
			message += fmt.Sprintf(" (one of %s)", words.Count(len(nodesOf(e.findings)), "node"))
		}
		if isWaived(f) {
			message = fmt.Sprintf("Waived (%s): %s", f.GetWaived(), message)
		} else if !isError(f) {
			message = "Warning: " + message
		}
		cases = append(cases, testCase{
			suite: "findings", name: caseName(e), standing: findingStanding(report, f),
			message: message,
			details: slices.Concat(e.others(), e.evidence(), []string{"Remedy: " + e.remedy()}, slices.Concat(commandBlocks(e.findings)...), e.ticketLines()),
		})
	}
	return junit(cases)
}

// explained skips the case of a rule or an endpoint whose trouble a finding reports, so that each cause is one failure.
func (c testCase) explained() testCase {
	c.standing, c.message = tolerated, c.message+". The cause is among the findings."
	return c
}

// isExplained reports whether findings that fail the run say all that is wrong with a rule.
func isExplained(report *pb.Report, result *pb.RuleResult) bool {
	switch ruleStanding(report, result) {
	case failing:
		return len(result.GetFindings()) > 0
	case undecided:
		atFault := each.Set(nodesOf(each.Where(report.GetFindings(), isError)))
		return result.GetUnchecked() == 0 && !slices.ContainsFunc(result.GetAbsent(), func(node string) bool { return !atFault[node] })
	default:
		return false
	}
}

// JUnitOfError returns the test results of a run that ended without a report.
func JUnitOfError(err error) string {
	return junit([]testCase{{suite: "run", name: "verdict", standing: undecided, message: "NO REPORT: " + err.Error()}})
}

// SaysNoReport reports whether a text is the start of what JUnitOfError or MarkdownOfError returns.
func SaysNoReport(head string) bool {
	return strings.Contains(head, `<error message="NO REPORT: `) || strings.HasPrefix(head, noReportHeading())
}

// caseName is made of the cause's place, and of nothing that was measured.
func caseName(e entry) string {
	f := e.first()
	node := f.GetNode()
	if e.folded() {
		node = "(several nodes)"
	}
	parts := []string{f.GetCode(), node, f.GetInterface()}
	if f.GetDirection() != pb.Direction_DIRECTION_UNSPECIFIED {
		parts = append(parts, enumWord(f.GetDirection()))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func junit(cases []testCase) string {
	file := junitFile{Name: "probemesh", junitCounts: countCases(cases)}
	for _, group := range each.GroupBy(cases, func(c testCase) string { return c.suite }) {
		suite, taken := junitSuite{Name: "probemesh." + group.Key, junitCounts: countCases(group.Items)}, map[string]int{}
		for _, c := range group.Items {
			element := c.element(suite.Name)
			if taken[element.Name]++; taken[element.Name] > 1 { // GitLab shows only one case of a name.
				element.Name += fmt.Sprintf(" (%d)", taken[element.Name])
			}
			if element.Skipped != nil {
				suite.Skipped++
			}
			suite.Cases = append(suite.Cases, element)
		}
		file.Suites = append(file.Suites, suite)
	}
	text, _ := xml.MarshalIndent(file, "", "  ") // These types always encode.
	return xml.Header + string(text) + "\n"
}

func countCases(cases []testCase) junitCounts {
	seconds := 0.0
	for _, c := range cases {
		seconds += c.seconds
	}
	count := func(s standing) int { return each.Count(cases, func(c testCase) bool { return c.standing == s }) }
	return junitCounts{Tests: len(cases), Failures: count(failing), Errors: count(undecided), Time: fmt.Sprintf("%.3f", seconds)}
}

func (c testCase) element(class string) junitCase {
	element := junitCase{Class: class, Name: inert(c.name), Time: fmt.Sprintf("%.3f", c.seconds)}
	// Some readers show only the attribute, and some only the text.
	text := strings.Join(each.Map(append([]string{c.message}, c.details...), inert), "\n")
	switch outcome := (&junitOutcome{inert(c.message), text}); c.standing {
	case failing:
		element.Failure = outcome
	case undecided:
		element.Error = outcome
	case tolerated, idle:
		element.Skipped, element.Output = &junitOutcome{Message: outcome.Message}, text
	case cleared:
		element.Output = text
	}
	return element
}
