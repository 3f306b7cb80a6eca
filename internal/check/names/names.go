// Package names is being ported.
package names

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is the check.
var Check = check.Check{}
