// Package hosts is being ported.
package hosts

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is the check.
var Check = check.Check{}
