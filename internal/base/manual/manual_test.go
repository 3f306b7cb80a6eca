package manual

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestTextStaysTextAndFlagsAreExplainedOnce(t *testing.T) {
	root := &cobra.Command{Use: "tool", Long: ".dot and latest~1\n.so C:\\x"}
	for _, name := range []string{"first", "second"} {
		cmd := &cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}}
		cmd.Flags().String("mode", "a", "one of `a|b`")
		cmd.Flags().Bool("own", false, "differs for "+name)
		cmd.Flags().Bool("secret", false, "")
		cmd.Flags().Lookup("secret").Hidden = true
		root.AddCommand(cmd)
	}
	topics := describe(root)
	for text, counts := range map[string]map[string]int{
		markdown(topics): {
			`latest\~1`: 1, "| `--mode a\\|b` | one of a\\|b (default \"a\") |": 1,
			"As for [first](#tool-first): `--mode`.": 1, "`--own`": 2, "secret": 0,
		},
		manPage(topics): {
			"\n\\&.dot and latest\\(ti1\n\\&.so C:\\ex\n": 1, `\fB\-\-mode a|b\fR`: 1, `\-\-own`: 2, "secret": 0,
		},
	} {
		for part, want := range counts {
			if got := strings.Count(text, part); got != want {
				t.Errorf("got %q %d times, want %d, in:\n%s", part, got, want, text)
			}
		}
	}
}
