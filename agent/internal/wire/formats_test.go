package wire

import (
	"testing"

	"github.com/probemesh/probemesh/internal/model/port"
)

func TestEveryProtocolHasAFormat(t *testing.T) {
	for _, p := range port.Protocols() {
		if formats[p.Protocol].craft == nil {
			t.Errorf("%s has no row in formats", p)
		}
	}
}
