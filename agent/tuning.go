package main

import (
	"os"
	"runtime"
)

// keepSmall has the agent use one processor, unless GOMAXPROCS asks for more. It is a guest on hosts
// with other work, and its own is the kernel's for the most part: further threads would only wake
// each other, and each processor has its own share of memory.
func keepSmall() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}
