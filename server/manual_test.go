package main

import (
	"testing"

	"github.com/probemesh/probemesh/internal/manual"
)

func TestManualIsCurrent(t *testing.T) { manual.Check(t, "..", newCommand()) }
