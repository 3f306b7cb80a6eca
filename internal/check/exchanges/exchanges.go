// Package exchanges is being ported.
package exchanges

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is the check.
var Check = check.Check{}
