// Package inventory reads the files in which operators already list their machines, and unites
// what they say. It tells formats apart by content.
//
// Records are of one machine if they share a name, an alias, a MAC or a declared address, and the
// machine gets all their names and roles. Hosts that share only an SSH host, such as VMs behind
// forwarded ports, stay apart. Where files disagree, a node counts as joined, and must have every
// address that is declared. Giving one node the address of another, or two ports for the API, is an error.
package inventory

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/textfile"
)

const stdinPath = "-"

// source is the text of one inventory.
type source struct {
	name string
	dir  string // empty for standard input
	text []byte
}

// Load reads inventories and merges them. The path "-" stands for stdin.
func Load(paths []string, stdin io.Reader) (listing.Listing, error) {
	var listings []listing.Listing
	var portFrom string
	var port uint16
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		}
		name, l, err := readPath(path, stdin)
		if err != nil {
			return listing.Listing{}, err
		}
		if l.APIPort != 0 {
			if port != 0 && port != l.APIPort {
				return listing.Listing{}, fmt.Errorf("%s: the API port is %d here and %d in %s; make them agree, or leave one file out", name, l.APIPort, port, portFrom)
			}
			port, portFrom = l.APIPort, name
		}
		listings = append(listings, l)
	}
	return merge(listings)
}

// Unite merges listings as Load does those of files.
func Unite(listings ...listing.Listing) (listing.Listing, error) { return merge(listings) }

// readPath returns what a file or a folder says, and its name for messages.
func readPath(path string, stdin io.Reader) (name string, l listing.Listing, err error) {
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() && path != stdinPath {
		l, err = readFolder(path)
		return path, l, err
	}
	s, err := open(path, stdin)
	if err != nil {
		return s.name, l, fmt.Errorf("%s: %w", s.name, err)
	}
	l, err = s.read()
	return s.name, l, err
}

func open(path string, stdin io.Reader) (s source, err error) {
	if path == stdinPath {
		s.name = "stdin"
		s.text, err = textfile.Decode(stdin, MostBytes)
	} else {
		s.name, s.dir = path, filepath.Dir(path)
		s.text, err = textfile.Read(path, MostBytes)
	}
	if bytes.ContainsRune(s.text, '\r') { // Replacing copies the text even if it has none.
		s.text = bytes.ReplaceAll(bytes.ReplaceAll(s.text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	s.text = textfile.Unpaste(s.text)
	return s, withAdvice(err)
}
