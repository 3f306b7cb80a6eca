package run

import "github.com/probemesh/probemesh/internal/base/memory"

func collectSoonerIfMany(agents int) {
	const many = 500
	if agents >= many {
		memory.CollectSooner()
	}
}
