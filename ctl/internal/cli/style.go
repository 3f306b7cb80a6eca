package cli

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/term"

	"github.com/probemesh/probemesh/internal/report/render"
)

// terminalWidth returns false if w is a pipe, a file, or a terminal that takes no escapes.
func terminalWidth(w io.Writer) (int, bool) {
	file, isFile := w.(*os.File)
	if !isFile {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return width, err == nil && os.Getenv("TERM") != "dumb"
}

func styleOf(w io.Writer) render.Style {
	width, isTerminal := terminalWidth(w)
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		width = columns
	}
	return render.Style{Width: width, Color: isTerminal && os.Getenv("NO_COLOR") == ""}
}
