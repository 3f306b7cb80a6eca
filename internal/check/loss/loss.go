// Package loss is being ported.
package loss

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is the check.
var Check = check.Check{}
