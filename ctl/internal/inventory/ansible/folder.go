package ansible

import (
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// Folder is the inventory files of one directory, which share their hosts and groups.
type Folder struct{ inv *inventory }

// NewFolder returns a Folder without files.
func NewFolder() Folder { return Folder{newInventory()} }

// AddINI reads a file in INI form.
func (f Folder) AddINI(file string, text []byte) error { return f.inv.readINI(file, text) }

// Add reads the documents that Recognises does.
func (f Folder) Add(documents []yamlfile.Value) error { return f.inv.readDocuments(documents) }

// List returns what the files say, with the group_vars and host_vars in dir.
func (f Folder) List(dir string) (listing.Listing, error) { return f.inv.list(dir) }
