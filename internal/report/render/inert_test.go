package render

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	marktext "github.com/yuin/goldmark/text"
	"pgregory.net/rapid"

	"github.com/probemesh/probemesh/internal/model/evidence"
)

var hostileText = rapid.Custom(func(t *rapid.T) string {
	pieces := rapid.SliceOfN(rapid.OneOf(rapid.StringN(1, 2, -1), rapid.SampledFrom([]string{
		" ", " ", "\n", "\r", "\t", "\x00", "\x1b[2J", "\u009b", "\u202e", "\ufffe", "\u00a0", "\U000e0001",
		"::error::", "::stop-commands x::", "##[error]", "##vso[task.complete]", "#", "[[ATTACHMENT|x]]",
		"<img src=x>", "]]>", "&amp;", "[a](b)", "![a](b)", "https://example.com", "www.example.com", "a@example.com",
		"@team", "#12", ":ab:", "`", "```", "`a`", "|", `\`, "*a*", "_a_", "~~a~~", "1.", "- ", "> ", "---", "[x]", "$a$",
		"=1+1", "+1", "-1", ";", ",", `"`, "a",
	})), 1, 6).Draw(t, "pieces")
	return strings.Join(pieces, "")
})

// gateWith returns the gate's report with text wherever a host or a file can put some.
func gateWith(t fataler, text string) *evidence.Evidence {
	report := gate()
	node, endpoint, rule := report.Nodes[0], report.Endpoints[0], report.RuleResults[0].Rule
	node.Name, endpoint.Node, endpoint.Network = text+"n", text+"n", text
	node.Host.Links[0].Name, endpoint.Interface = text, text
	report.Endpoints[1].Network, report.Endpoints[2].Network = text, text
	report.Nodes[1].Interruption = text
	rule.From, rule.To, rule.Network, rule.Purpose, rule.Origin = []string{text}, []string{text}, text, text, text
	for _, f := range report.Findings {
		f.Node, f.Interface, f.Message, f.Evidence, f.Remedy = text, text, text, []string{text}, text
	}
	report.Findings[1].Waived, report.Verdicts[1].Reason, report.Notes = text, text, []string{text}
	report.RuleResults[0].Absent = []string{text}
	return asConcluded(t, report)
}

var obeyed = regexp.MustCompile(`(?m)^[ \p{Zs}]*::(error|stop-commands x)::|##(vso)?\[`)

func wantHarmless(t *rapid.T, form, text string) {
	if obeyed.MatchString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Fatalf("%s would steer a terminal or a CI system: %q", form, text)
	}
}

func TestNoFormatSteersItsReader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostileText.Draw(t, "text")
		ev := gateWith(t, text)
		encoded, err := JSON(ev.Report)
		var decoded struct{ Notes []string }
		if err != nil || json.Unmarshal(encoded, &decoded) != nil || decoded.Notes[0] != text {
			t.Fatalf("JSON did not keep the text: %v\n%s", err, encoded)
		}
		for form, output := range map[string]string{
			"matrix": Matrix(ev, true, Style{}), "narrow matrix": Matrix(ev, true, Style{Width: narrowestPage}), "nodes": Nodes(ev, Style{}),
			"json": string(encoded), "junit": JUnit(ev.Report), "markdown": Markdown(ev), "csv": csvOf(t, ev),
			"junit of an error": JUnitOfError(errors.New(text)), "markdown of an error": MarkdownOfError(errors.New(text)),
		} {
			wantHarmless(t, form, output)
		}
	})
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostileText.Draw(t, "text")
		document := JUnit(gateWith(t, text).Report)
		failure := parseJUnit(t, document).Suites[2].Cases[0].Failure
		if failure.Message != inert(text) || strings.Count(failure.Text, "\n") != 2 || strings.Contains(document, "[[ATTACHMENT|") {
			t.Fatalf("%q", failure)
		}
		wantHarmless(t, "the failure", failure.Text)
	})
}

func TestCSVHoldsNoFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := parseCSV(t, csvOf(t, gateWith(t, hostileText.Draw(t, "text"))))
		if len(rows) != 9 {
			t.Fatalf("%d rows", len(rows))
		}
		for _, field := range slices.Concat(rows...) {
			for part := range strings.SplitSeq(field, ";") {
				if strings.IndexAny(strings.TrimSpace(part), "=+-@") == 0 {
					t.Fatalf("a formula: %q", field)
				}
			}
		}
	})
}

// outline returns a document's elements but for text and code spans, and the text outside of code.
func outline(markdown string) (elements []string, outsideCode string) {
	source := []byte(markdown)
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(marktext.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // It fails only if this does.
		switch node := node.(type) {
		case *ast.CodeSpan:
			return ast.WalkSkipChildren, nil
		case *ast.Text:
			if entering {
				outsideCode += string(node.Value(source))
			}
		default:
			elements = append(elements, node.Kind().String())
		}
		return ast.WalkContinue, nil
	})
	return elements, outsideCode
}

func TestMarkdownHasTheSameElementsWhateverTheText(t *testing.T) {
	want, _ := outline(Markdown(gateWith(t, "a")))
	rapid.Check(t, func(t *rapid.T) {
		markdown := Markdown(gateWith(t, hostileText.Filter(func(text string) bool { return strings.Trim(text, " ") != "" }).Draw(t, "text")))
		got, outsideCode := outline(markdown)
		// GitHub finds mentions, references, emoji and formulas in the parsed text.
		if !slices.Equal(got, want) || strings.ContainsAny(outsideCode, "@#$&") || strings.Contains(outsideCode, ":ab:") {
			t.Fatalf("%v\n%s", got, markdown)
		}
	})
}

func TestAddressesAreNotTakenForCommands(t *testing.T) {
	for _, line := range []string{"::1", "  ::/0 via fe80::1", "::ffff:192.0.2.1 and 2001:db8::1"} {
		wantText(t, inert(line), line)
	}
}
