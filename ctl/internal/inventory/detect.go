package inventory

import (
	"fmt"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

const pipeFromAnsible = "pipe `ansible-inventory -i PATH --list` into --inventory -"

func (s source) read() (listing.Listing, error) {
	return listing.Listing{}, fmt.Errorf("%s: its format is not known", s.name)
}
