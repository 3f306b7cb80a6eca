package cli

import (
	"testing"

	"github.com/probemesh/probemesh/internal/base/manual"
)

func TestManualIsCurrent(t *testing.T) { manual.Check(t, "../../..", New()) }
