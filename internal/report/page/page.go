// Package page is the web page: the view of a run, and the one document that shows it, whether a
// server feeds it or the run is written into it. It does no I/O and reads no clock.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/probemesh/probemesh/internal/model/evidence"
)

//go:embed assets
var assets embed.FS

var (
	style = join("page.css")
	// The scripts share one scope, and are in the order in which they need each other.
	script = join("dom.js", "run.js", "grid.js", "findings.js", "tables.js", "paint.js", "choices.js", "map.js", "find.js",
		"figures.js", "path.js", "nodes.js", "history.js", "server.js", "main.js")
)

func join(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		content, err := assets.ReadFile("assets/" + name)
		if err != nil {
			panic(err)
		}
		text.Write(content)
	}
	return strings.ReplaceAll(text.String(), "\r\n", "\n") // A browser does so before it takes the hash.
}

// Served returns the page that asks its server for runs.
func Served() string {
	return document("'self'", "This page needs JavaScript. The same is at api/runs/latest/report.", "null")
}

// Write writes the page of one run as a single file.
func Write(w io.Writer, ev *evidence.Evidence) error {
	view := NewView(ev)
	run, err := json.Marshal(view) // It escapes <, so no name can end the script element.
	if err != nil {
		return err
	}
	// These occur only in strings, where they could make up a log command of a CI system.
	inert := strings.NewReplacer("#", `\u0023`, "|", `\u007c`).Replace(string(run))
	fallback := fmt.Sprintf("%s: %s. The rest needs JavaScript; if this viewer forbids that, save the file and open it.", strings.ToUpper(view.Result), view.Totals)
	_, err = io.WriteString(w, document("'none'", fallback, inert))
	return err
}

// document's policy lets only its own script and style run, and lets no string become markup.
func document(connect, fallback, run string) string {
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; connect-src %s; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hash(script), hash(style), connect)
	return strings.NewReplacer(
		"{{policy}}", policy, "{{style}}", style, "{{script}}", script, "{{fallback}}", html.EscapeString(fallback), "{{run}}", run,
	).Replace(join("page.html"))
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
