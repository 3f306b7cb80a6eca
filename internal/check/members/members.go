// Package members is being ported.
package members

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is the check.
var Check = check.Check{}
