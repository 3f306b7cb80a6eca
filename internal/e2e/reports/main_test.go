package reports

import (
	"testing"

	"github.com/probemesh/probemesh/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
